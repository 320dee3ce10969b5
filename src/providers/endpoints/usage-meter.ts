import { MAX_TOKENS } from "../../contracts/price-point";
import type { RequestCostProfile } from "../../domain/pricing/request-cost-profile";
import { normalizeTierName, type TierKind, type Tiers } from "../../domain/pricing/tiers";
import { countInputTokens, countOutputTokens, selectSide, type Usage } from "../../domain/pricing/usage";
import { asObject, asString, type JsonObject } from "../../lib/json/json-value";
import type { StatedCost } from "../descriptor";
import type { Provider } from "../registry";
import { readStatedCost } from "../usage-fields";

export interface MeterContext {
  profile: RequestCostProfile;
  provider: Provider;
  modelId: string;
}

/** Work that is billed in addition to a call's usage, by the call's own model unless `modelId` is set. */
export interface ExtraPass {
  modelId?: string;
  usage: Usage;
}

/** The names of the members whose values change from one delta event to the next. */
export interface DeltaFields {
  /** They hold generated text. */
  content: readonly string[];
  /** The meter ignores them, or keeps only their last value. */
  variable: readonly string[];
}

const STORED_ID_PATTERN = /^[\w.:-]{1,200}$/;
const MAX_STORED_IDS = 1000;
const NO_USAGES: readonly Usage[] = [];

export const isCount = (value: unknown): value is number =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_TOKENS;

export const asCount = (value: unknown): number => (isCount(value) ? value : 0);

/** What one response has reported about its cost so far. It keeps none of the content. */
export abstract class UsageMeter {
  usage: Usage = {};
  /** Whether `usage` is the provider's final report. If not, only its input is reliable. */
  hasFinalUsage = false;
  /** Whether the response has reached its regular end, with or without usage. */
  isComplete = false;
  /** Whether the response contained an error. */
  hasFailed = false;
  /** Whether that error has the code of a rejected request, which no provider bills. */
  wasRejected = false;
  /** Whether the output ended because it reached the output limit. */
  wasTruncated = false;
  /** The size of the generated text. */
  contentBytes = 0;
  /** Whether it generated images or audio, whose tokens cannot be estimated from bytes. */
  hasMediaOutput = false;
  /** Whether the body is the result itself, such as audio or a transcript. It is not read, since it reports no usage. */
  hasRawBody = false;
  /** For a call with `usageBounds`: the final usage under each way of billing. The first that has a price is booked. */
  reportedUsages: readonly Usage[] = NO_USAGES;
  searchCount = 0;
  /** Whether a provider-side tool ran whose cost the response does not report. */
  ranUncountableTool = false;
  statedCost?: StatedCost;
  servedModelId?: string;
  /** The upstream that a gateway routed the call to. */
  upstreamName?: string;
  /** The id by which the provider's billing API reports the charge. */
  providerId?: string;
  readonly tiers: Tiers = {};
  extraPasses: ExtraPass[] = [];
  /** The ids by which later requests can refer to this response. A `history` id includes its input too. */
  readonly storedIds: { id: string; scope: "output" | "history" | "conversation" }[] = [];

  constructor(protected readonly context: MeterContext) {}

  /** Reads a whole response or one event. Returns true for an event that only clients that ask for usage receive. */
  abstract read(document: JsonObject): boolean | void;

  /** Undefined unless reading `event` twice would have no effect other than counting its text twice. */
  getDeltaFields(_event: JsonObject): DeltaFields | undefined {
    return undefined;
  }

  /** Records the end of the response, which makes the last reported usage final. */
  markComplete(): void {
    this.isComplete = true;
    this.hasFinalUsage ||= countOutputTokens(this.usage) > 0;
  }

  readHeader(name: string, value: string): void {
    if (name === this.context.provider.callId?.header) this.recordIds({ id: value });
  }

  /** A later count of zero does not erase an earlier count. */
  protected recordUsage(usage: Usage): void {
    const hasInput = countInputTokens(usage) > 0;
    const hasOutput = countOutputTokens(usage) > 0;
    this.usage =
      hasInput && hasOutput
        ? usage
        : {
            ...selectSide(hasInput ? usage : this.usage, "input"),
            ...selectSide(hasOutput ? usage : this.usage, "output"),
          };
  }

  protected recordIds({ id, model, provider }: JsonObject): void {
    this.servedModelId = asString(model) ?? this.servedModelId;
    this.upstreamName ??= asString(provider);
    if (typeof id === "string" && this.context.provider.callId?.pattern.test(id)) this.providerId ??= id;
  }

  protected recordStoredId(id: unknown, scope: UsageMeter["storedIds"][number]["scope"]): void {
    const { storedIds } = this;
    if (typeof id !== "string" || !STORED_ID_PATTERN.test(id) || storedIds.length >= MAX_STORED_IDS) return;
    if (!storedIds.some((stored) => stored.id === id)) storedIds.push({ id, scope });
  }

  protected recordTier(kind: TierKind, tier: unknown): void {
    if (typeof tier === "string" && tier !== "" && tier !== this.tiers[kind])
      this.tiers[kind] = normalizeTierName(tier);
  }

  protected recordStatedCost(usage: JsonObject): void {
    const cost = readStatedCost(usage);
    if (cost && (cost.usd > 0 || !this.statedCost)) this.statedCost = cost;
  }

  protected recordError(error: unknown): void {
    const { code, status_code } = asObject(error);
    const status = Number(status_code ?? code);
    this.hasFailed = true;
    this.wasRejected = status >= 400 && status < 500;
  }
}
