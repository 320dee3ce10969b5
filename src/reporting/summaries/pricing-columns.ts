// The columns of a call's CSV row from which its cost can be recomputed.
import { BILLING_UNIT_ROWS } from "../../contracts/billing-units";
import {
  calculateLineItemsNanos,
  type LineItem,
  listLineItems,
  type PricingDetails,
} from "../../domain/pricing/line-items";
import type { RateCard } from "../../domain/pricing/rate-card";
import type { Usage } from "../../domain/pricing/usage";
import { formatDecimalUsd } from "./csv-format";
import type { ExportedCall } from "./export-repository";

const toSnakeCase = (unit: string): string => unit.replace(/[A-Z]|\d+/g, (start) => `_${start.toLowerCase()}`);

/** The units come last, so that a new one adds columns at the end. */
export const PRICING_COLUMNS = [
  "cost_basis",
  "stale_price",
  "tier_multiplier",
  "allowance_usd",
  "stated_cost_usd",
  "further_line_items",
  ...BILLING_UNIT_ROWS.flatMap(({ unit, side }) => [
    `${toSnakeCase(unit)}_quantity`,
    `${toSnakeCase(unit)}_usd_${side === "fee" ? "each" : "per_mtok"}`,
  ]),
];

const UNIT_INDEXES = new Map(BILLING_UNIT_ROWS.map(({ unit }, index) => [unit, index]));

function getCostBasis(call: ExportedCall, lineItems: LineItem[] | undefined, pricing: PricingDetails): string {
  const { tierMultiplier, allowanceNanos = 0, statedNanos } = pricing;
  if (call.state === "corrected") return "correction";
  if (!lineItems) return "unitemized";
  if (statedNanos !== undefined && BigInt(statedNanos) === call.costNanos) return "stated";
  const itemizedNanos = calculateLineItemsNanos(lineItems, tierMultiplier) + BigInt(allowanceNanos);
  // A call whose usage is unknown is booked at an upper bound.
  return call.estimatedNanos > 0n && itemizedNanos !== call.costNanos ? "hold" : "usage";
}

/** `rateCard` is undefined for a call at a free door. */
export function buildPricingCells(call: ExportedCall, rateCard: RateCard | undefined): unknown[] {
  const pricing = JSON.parse(call.pricing ?? "{}") as PricingDetails;
  const usage = JSON.parse(call.usage ?? "null") as Usage | null;
  const lineItems = usage ? pricing.lineItems ?? listLineItems(rateCard, usage) : undefined;
  const unitCells = new Array<unknown>(2 * UNIT_INDEXES.size).fill(null);
  const furtherItems: string[] = [];
  for (const { unit, quantity, rateNanos } of lineItems ?? []) {
    const [index, rate] = [2 * UNIT_INDEXES.get(unit)!, formatDecimalUsd(rateNanos)];
    if (unitCells[index] === null) unitCells.splice(index, 2, quantity, rate);
    else furtherItems.push(`${toSnakeCase(unit)}:${quantity}:${rate}`);
  }
  return [
    getCostBasis(call, lineItems, pricing),
    String(call.staleMarkup !== null),
    lineItems && Number((pricing.tierMultiplier ?? 1).toFixed(6)),
    ...[pricing.allowanceNanos, pricing.statedNanos].map((nanos) => nanos && formatDecimalUsd(nanos)),
    furtherItems.join(" "),
    ...unitCells,
  ];
}
