import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { ChainLink } from "../../contracts/common";
import { RowCache } from "../../db/row-cache";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS } from "../../lib/clock";
import { type CostExcess, NO_EXCESS } from "../pricing/cost-estimate";
import type { RequestCostProfile } from "../pricing/request-cost-profile";
import { TIER_KINDS } from "../pricing/tiers";
import {
  deleteOldSignatures,
  findOpenTrial,
  findSignature,
  replaceSignature,
  type SignatureRecord,
} from "./signatures-repository";

/** How the bill of one settled call compared with its bound. */
export interface SignatureObservation {
  isWithinHold: boolean;
  excess: CostExcess;
}

const MAX_SIGNATURE_COUNT = 5000;
const MAX_PLAIN_FEATURES_LENGTH = 200;
const EXCESS_TTL_MS = 30 * DAY_MS;

/** The signature of a call that uses no unknown field, beta header, tier or provider-side tool. */
export const buildBaseSignature = ({ door, modelId }: ChainLink): string => `${door} ${modelId.toLowerCase()}`;

/** Identifies the calls that a provider can be expected to bill in the same way. */
export function buildSignature(link: ChainLink, profile: RequestCostProfile, usesServerTools: boolean): string {
  let features = profile.unknownFeatures.join(",");
  for (const kind of TIER_KINDS) if (profile.tiers[kind] !== undefined) features += ` ${kind}=${profile.tiers[kind]}`;
  if (usesServerTools) features += " server-tools";
  if (features.length > MAX_PLAIN_FEATURES_LENGTH) features = createHash("sha256").update(features).digest("base64");
  return features === "" ? buildBaseSignature(link) : `${buildBaseSignature(link)}\n${features}`;
}

export function mergeExcess(first: CostExcess, second: CostExcess): CostExcess {
  if (first === NO_EXCESS || second === NO_EXCESS) return first === NO_EXCESS ? second : first;
  return {
    inputTokens: Math.max(first.inputTokens, second.inputTokens),
    outputTokens: Math.max(first.outputTokens, second.outputTokens),
    rateMultiplier: Math.max(first.rateMultiplier, second.rateMultiplier),
    feeNanos: Math.max(first.feeNanos, second.feeNanos),
  };
}

/** Records which signatures have settled within their hold, and by how much others were billed beyond their bound. */
export class Signatures {
  private readonly records: RowCache<string, SignatureRecord | undefined>;

  constructor(
    store: Store,
    private readonly clock: Clock,
  ) {
    this.records = new RowCache(store, (signature) => findSignature(store, signature));
  }

  /** A signature that was verified with a learned excess in its hold needs a new trial once that excess expires. */
  isVerified(signature: string): boolean {
    const record = this.records.get(signature);
    return record !== undefined && record.isVerified && !this.hasExpiredExcess(record);
  }

  getExcess(signature: string): CostExcess {
    const record = this.records.get(signature);
    return record?.exceededAt && !this.hasExpiredExcess(record) ? record.excess : NO_EXCESS;
  }

  /**
   * A trial is an unverified call that is admitted with an ordinary hold. Each signature has at most one open, and so
   * has each agent for one model, so that varying a request's fields does not multiply the risk.
   */
  findOpenTrial(transaction: Transaction, signature: string, agent: string, link: ChainLink): string | undefined {
    return findOpenTrial(transaction, { signature, agent, door: link.door, modelId: link.modelId });
  }

  recordObservation(transaction: Transaction, signature: string, observation: SignatureObservation): void {
    const previous = this.records.get(signature);
    const hasExcess = observation.excess !== NO_EXCESS;
    const hasExpired = previous !== undefined && this.hasExpiredExcess(previous);
    if (!hasExcess && !hasExpired && previous?.isVerified === observation.isWithinHold) return;

    const now = this.clock.now();
    const lastExceededAt = previous && !hasExpired ? previous.exceededAt : 0;
    const record = {
      isVerified: observation.isWithinHold,
      excess: mergeExcess(this.getExcess(signature), observation.excess),
      exceededAt: hasExcess ? now : lastExceededAt,
    };
    // A repeat of a known excess only renews its expiry, for which one write a day is enough.
    const isRepeat = previous && isDeepStrictEqual({ ...record, exceededAt: previous.exceededAt }, previous);
    if (isRepeat && now - previous.exceededAt < DAY_MS) return;

    const hasDeleted = !previous && deleteOldSignatures(transaction, MAX_SIGNATURE_COUNT - 1);
    replaceSignature(transaction, signature, record, now);
    if (hasDeleted) this.records.invalidateAll(transaction);
    else this.records.invalidate(transaction, signature);
  }

  private hasExpiredExcess({ exceededAt }: SignatureRecord): boolean {
    return exceededAt > 0 && this.clock.now() - exceededAt >= EXCESS_TTL_MS;
  }
}
