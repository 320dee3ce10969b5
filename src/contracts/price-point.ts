import { z } from "zod";
import type { ValidationIssue } from "../lib/errors";
import {
  BILLING_UNIT_ROWS,
  BILLING_UNITS,
  type BillingUnitDefinition,
  listPricedMediaFees,
  type PriceField,
} from "./billing-units";
import { modelIdSchema, usdSchema } from "./common";
import { createListSchema } from "./list-schema";

/** The model id of a door's fallback price, which applies to every model without a price of its own. */
export const ANY_MODEL = "*";

export const MAX_TOKENS = 1_000_000_000;
export const tokenCountSchema = z.number().int().nonnegative().max(MAX_TOKENS);

export const conservativeMaxSchema = z.strictObject({ inPerMtok: usdSchema, outPerMtok: usdSchema });
export type ConservativeMax = z.output<typeof conservativeMaxSchema>;

const MAX_HIGHER_BANDS = 8;

/** The rates of a whole call whose input exceeds `aboveTokens`. Other token rates scale with these. */
const contextBandSchema = conservativeMaxSchema.extend({
  aboveTokens: tokenCountSchema,
  cachedInPerMtok: usdSchema.optional(),
});
export type ContextBand = z.output<typeof contextBandSchema>;

const unitPriceSchemas = Object.fromEntries(
  BILLING_UNIT_ROWS.map(({ priceField }) => [priceField, usdSchema.optional()]),
) as Record<PriceField, z.ZodOptional<typeof usdSchema>>;

export const pricePointSchema = z.strictObject({
  modelId: modelIdSchema,
  ...unitPriceSchemas,
  /** 0 or absent for a model that is billed by a fee, such as `perSecondUsd`. */
  inPerMtok: usdSchema.default(0),
  /** 0 or absent for a model without text output. Such a price admits no call that can produce text. */
  outPerMtok: usdSchema.default(0),
  longContext: contextBandSchema
    .extend({ higherBands: createListSchema(contextBandSchema, { max: MAX_HIGHER_BANDS }).optional() })
    .optional(),
  tiers: z
    .record(
      z
        .string()
        .regex(/^[a-z][\w-]{0,31}$/i, "must be a tier's name, such as priority")
        .toLowerCase(),
      z.number().min(0.1).max(100),
    )
    .refine((tiers) => Object.keys(tiers).length <= 16, "must name at most 16 tiers")
    .optional(),
  maxInputTokens: tokenCountSchema.positive().optional(),
  maxOutputTokens: tokenCountSchema.optional(),
  free: z.boolean().optional(),
  /** When its source published it: Unix milliseconds, or an ISO 8601 date or time. */
  asOf: z
    .union([
      z.number().int(),
      z.string().date().transform(Date.parse),
      z.string().datetime({ offset: true }).transform(Date.parse),
    ])
    .pipe(z.number().min(Date.UTC(2000, 0), "must be in Unix milliseconds, not seconds"))
    .optional(),
});

export type PricePoint = z.output<typeof pricePointSchema> & { asOf: number };

/** Returns the first price of `point` that is outside its unit's plausible range. */
export function findUnitMistake(point: Omit<PricePoint, "modelId" | "asOf">): ValidationIssue | undefined {
  const prices: [path: string[], price: number | undefined, unit: BillingUnitDefinition][] = BILLING_UNIT_ROWS.filter(
    ({ priceField }) => point[priceField] !== undefined,
  ).map((unit) => [[unit.priceField], point[unit.priceField], unit]);
  for (const unit of point.longContext ? [BILLING_UNITS.input, BILLING_UNITS.output, BILLING_UNITS.cachedInput] : []) {
    prices.push([["longContext", unit.priceField], point.longContext?.[unit.priceField], unit]);
    for (const [index, band] of (point.longContext?.higherBands ?? []).entries())
      prices.push([["longContext", "higherBands", String(index), unit.priceField], band[unit.priceField], unit]);
  }

  const hasFeeForInput =
    Boolean(point.perRequestUsd) || (point.outPerMtok === 0 && listPricedMediaFees(point).length > 0);
  for (const [path, price, unit] of prices) {
    const [min, max] = unit.plausibleRange;
    const hasNoMinimum =
      point.free ||
      (unit.priceField === "outPerMtok" && point.outPerMtok === 0) ||
      (unit.priceField === "inPerMtok" && point.inPerMtok === 0 && hasFeeForInput);
    if (price === undefined || (price <= max && (hasNoMinimum || price >= min))) continue;
    const expectation =
      unit.side === "fee"
        ? `It is dollars for ${unit.description}.`
        : `Rates are dollars per million tokens, from ${min} to ${max}.`;
    const freeHint = price < min ? " If the model really is free, set free: true." : "";
    return { path, problem: `${price} looks like a unit mistake. ${expectation}${freeHint}` };
  }
  return undefined;
}
