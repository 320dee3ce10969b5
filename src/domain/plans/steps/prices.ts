import { BILLING_UNIT_ROWS, type BillingUnitRow, type PriceField } from "../../../contracts/billing-units";
import type { PlanRequestOf } from "../../../contracts/plans";
import {
  ANY_MODEL,
  type ConservativeMax,
  type ContextBand,
  findUnitMistake,
  type PricePoint,
} from "../../../contracts/price-point";
import { createValidationError } from "../../../lib/errors";
import { formatExactUsd } from "../../../lib/money";
import { formatDate } from "../../../lib/time-zone";
import { listContextBands } from "../../pricing/context-bands";
import type { Door } from "../../spend/doors";
import type { StepContext } from "./context";
import { formatBoolean, formatChange } from "./format";
import { hasLowerRate, type PriceChange, summarizePrices } from "./price-summary";

const MAX_LISTED_PRICES = 10;
const FEED_NOTE = "  Each stays fresh while a live feed lists the same rates. A changed rate needs a new approval.";

export type PriceStep = Omit<PlanRequestOf<"price-set">, "points"> & { points: PricePoint[] };

type PriceTerms = Partial<Omit<PricePoint, "modelId" | "asOf">>;

interface FieldFormatter {
  field: keyof PriceTerms;
  label: string;
  /** Returns undefined if `terms` lacks the field. */
  formatField(terms: PriceTerms): string | undefined;
}

function createFormatter<Field extends keyof PriceTerms>(
  field: Field,
  label: string,
  formatValue: (value: NonNullable<PriceTerms[Field]>) => string,
): FieldFormatter {
  return {
    field,
    label,
    formatField: (terms) => (terms[field] === undefined ? undefined : formatValue(terms[field]!)),
  };
}

// An output rate of 0 means that the model produces no output.
const createUnitFormatter = ({ unit, priceField, label, replacesTokens }: BillingUnitRow): FieldFormatter =>
  createFormatter(priceField, replacesTokens ? `each ${label}` : label, (usd) =>
    unit === "output" && usd === 0 ? "none" : formatExactUsd(usd),
  );

const formatRates = ({ inPerMtok, outPerMtok }: ConservativeMax): string =>
  `${formatExactUsd(inPerMtok)} / ${formatExactUsd(outPerMtok)}`;

function formatBand(band: ContextBand): string {
  const cachedRate = band.cachedInPerMtok === undefined ? "" : ` (cached ${formatExactUsd(band.cachedInPerMtok)})`;
  return `${formatRates(band)}${cachedRate} above ${band.aboveTokens}`;
}

const formatConservativeMax = (rates: ConservativeMax | null): string => (rates ? formatRates(rates) : "none");

const formatTiers = (tiers: Record<string, number>): string =>
  Object.entries(tiers)
    .map(([name, multiplier]) => `${name} ×${multiplier}`)
    .sort()
    .join(" ") || "none";

// The type covers every field that is not a unit's price, so a new field cannot be approved without being rendered.
const NON_UNIT_FORMATTERS: Record<Exclude<keyof PriceTerms, PriceField>, FieldFormatter> = {
  longContext: createFormatter("longContext", "long context", (longContext) =>
    listContextBands(longContext).map(formatBand).join(" and "),
  ),
  tiers: createFormatter("tiers", "tiers", formatTiers),
  maxInputTokens: createFormatter("maxInputTokens", "max in", String),
  maxOutputTokens: createFormatter("maxOutputTokens", "max out", String),
  free: createFormatter("free", "free", formatBoolean),
};

/** In display order: token rates, their multipliers, fees, then the other fields. */
function listFormatters(): FieldFormatter[] {
  const { longContext, tiers, ...otherFormatters } = NON_UNIT_FORMATTERS;
  return [
    ...BILLING_UNIT_ROWS.filter(({ side }) => side !== "fee").map(createUnitFormatter),
    longContext,
    tiers,
    ...BILLING_UNIT_ROWS.filter(({ side }) => side === "fee").map(createUnitFormatter),
    ...Object.values(otherFormatters),
  ];
}

const FIELD_FORMATTERS = listFormatters();

/** One phrase for each field that differs, such as "out $10.00 → $12.00". Without `before`, one for each field that is set. */
export function describePriceChanges(before: PriceTerms | undefined, after: PriceTerms): string[] {
  return FIELD_FORMATTERS.filter(({ field }) => before?.[field] !== after[field]).flatMap(({ label, formatField }) => {
    const newValue = formatField(after);
    if (!before) return newValue === undefined ? [] : [`${label} ${newValue}`];
    const [oldText, newText] = [formatField(before) ?? "none", newValue ?? "none"];
    return oldText === newText ? [] : [`${label} ${oldText} → ${newText}`];
  });
}

/** Validates each point and defaults its `asOf` to `now`, so that the commit approves exactly what was rendered. */
export function resolvePrices(request: PlanRequestOf<"price-set">, { now }: StepContext): PriceStep {
  const seenModelIds = new Set<string>();
  const points = request.points.map((point, index) => {
    const { modelId, asOf = now } = point;
    const mistake = findUnitMistake(point);
    if (mistake) throw createValidationError(["points", index, ...mistake.path].join("."), mistake.problem);
    if (asOf > now) throw createValidationError(`points.${index}.asOf`, `must not be in the future, got ${asOf}`);
    if (seenModelIds.has(modelId.toLowerCase()))
      throw createValidationError(`points.${index}.modelId`, `${modelId} is listed twice`);
    seenModelIds.add(modelId.toLowerCase());
    return { ...point, asOf };
  });
  const maxMistake = request.conservativeMax && findUnitMistake(request.conservativeMax);
  if (maxMistake) throw createValidationError(["conservativeMax", ...maxMistake.path].join("."), maxMistake.problem);
  return { ...request, points };
}

function setStalenessPolicy(step: PriceStep, door: Door, context: StepContext): void {
  const {
    freshnessSlaDays = door.freshnessSlaDays,
    staleMode = door.staleMode,
    conservativeMax = door.conservativeMax,
  } = step;
  const lines = [
    step.freshnessSlaDays &&
      formatChange("days until a price is stale", String(door.freshnessSlaDays), String(freshnessSlaDays)),
    step.staleMode && formatChange("when stale", door.staleMode, staleMode),
    step.conservativeMax !== undefined &&
      formatChange(
        "conservative in / out",
        formatConservativeMax(door.conservativeMax),
        formatConservativeMax(conservativeMax),
      ),
  ].filter((line) => typeof line === "string");
  if (lines.length === 0 && step.points.length === 0)
    throw createValidationError("points", "must contain at least one price");
  if (lines.length === 0) return;

  context.markModified(`price policy ${door.name}`);
  for (const line of lines) context.addLine(line);
  context.doors.update(context.transaction, door.name, { freshnessSlaDays, staleMode, conservativeMax });
}

const lacksCachedRate = ({ modelId, inPerMtok, outPerMtok, cachedInPerMtok, free }: PricePoint): boolean =>
  cachedInPerMtok === undefined && inPerMtok > 0 && outPerMtok > 0 && !free && modelId !== ANY_MODEL;

function formatCachedRateOffer(door: Door, { modelId, inPerMtok, outPerMtok }: PricePoint): string {
  const commonRate = Number((inPerMtok / 10).toPrecision(12));
  return (
    `  ${modelId} has no cached rate, so cached input is booked at ${formatExactUsd(inPerMtok)}, as an estimate. ` +
    `If the provider charges a tenth for it, as many do, use: prices set ${door.name} ${modelId} ${inPerMtok} ${outPerMtok} ${commonRate}`
  );
}

export function setPrices(step: PriceStep, context: StepContext): void {
  const { transaction, doors, prices, windows, addLine } = context;
  const door = doors.getByName(step.door);
  addLine(`Prices on ${door.name}, per million tokens`);
  setStalenessPolicy(step, door, context);

  // `formatDate` is slow, and the thousands of points from one feed share a few values of `asOf`.
  const distinctTimes = new Set(step.points.map(({ asOf }) => asOf));
  const datesByTime = new Map([...distinctTimes].map((asOf) => [asOf, formatDate(asOf, windows.timeZone)]));
  const changedPrices: PriceChange[] = [];
  const addedLines: string[] = [];
  const renewedModelsByDate = new Map<string, string[]>();
  for (const point of step.points) {
    const { modelId } = point;
    const { point: before, priceId } = prices.find(door.name, modelId) ?? {};
    // Each approval has a new id, so a price needs no revision of its own.
    context.addPrecondition(`price ${priceId}`);
    const changes = describePriceChanges(before, point).join(", ");
    const date = datesByTime.get(point.asOf)!;
    if (!changes && !renewedModelsByDate.has(date)) renewedModelsByDate.set(date, []);
    if (!changes) renewedModelsByDate.get(date)!.push(modelId);
    else if (before)
      changedPrices.push({ line: `  ${modelId}: ${changes}; as of ${date}`, isLowered: hasLowerRate(before, point) });
    else addedLines.push(`  ${modelId} (new): ${changes}; as of ${date}`);
    prices.approve(transaction, door.name, point, step.followsFeed);
  }

  // Changed rates come first, because the operator may read only the start of a long plan.
  const lines = [
    ...(step.followsFeed && step.points.length > 0 ? [FEED_NOTE] : []),
    ...changedPrices.map(({ line }) => line),
    ...addedLines,
    ...[...renewedModelsByDate].map(
      ([date, modelIds]) => `  Same rates, renewed as of ${date}: ${modelIds.join(", ")}`,
    ),
  ];
  const hasNewRates = changedPrices.length + addedLines.length > 0;
  // Rates that someone entered are always shown in full.
  const isSummarized = step.points.length > MAX_LISTED_PRICES && (step.followsFeed || !hasNewRates);
  context.addSummarizedLines(
    lines,
    isSummarized ? summarizePrices(step.points, changedPrices, addedLines.length) : lines,
  );
  const uncachedPoint = step.followsFeed ? undefined : step.points.find(lacksCachedRate);
  if (uncachedPoint && hasNewRates) addLine(formatCachedRateOffer(door, uncachedPoint));
}
