import { z } from "zod";
import { MAX_USD } from "../lib/money";
import { createListSchema } from "./list-schema";

const INVALID_NAME_MESSAGE =
  "must be 1 to 64 letters, digits, dots, dashes or underscores, and begin with a letter or digit";

/** The name of an agent. Its case is preserved, and lookups are case-insensitive. */
export const nameSchema = z.string().regex(/^[A-Za-z0-9][\w.-]{0,63}$/, INVALID_NAME_MESSAGE);

/** The name of a door, chain or key. */
export const lowerCaseNameSchema = nameSchema.toLowerCase();

/** Text that is embedded in a line of a plan or alert. Line breaks and bidirectional controls are rejected. */
export function createLineSchema(maxLength: number): z.ZodString {
  return z
    .string()
    .min(1)
    .max(maxLength)
    .regex(/^[^\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]*$/u, "must be one line, with no control characters");
}

/** Gives the result of its transform without running it, since Zod builds a context with an accessor for each run. */
class NullToUndefinedEffects<Schema extends z.ZodTypeAny, Output> extends z.ZodEffects<Schema, Output | undefined> {
  override _parse(input: z.ParseInput): z.ParseReturnType<this["_output"]> {
    return input.data === undefined || input.data === null ? z.OK(undefined) : this._def.schema._parse(input);
  }
}

/** Converts null to undefined, because many JSON writers use null for an absent field. */
export function createOptionalSchema<Schema extends z.ZodTypeAny>(
  schema: Schema,
): z.ZodType<z.output<Schema> | undefined, z.ZodTypeDef, z.input<Schema> | null | undefined> {
  const { _def: definition } = schema.nullish().transform((value) => value ?? undefined);
  return new NullToUndefinedEffects<z.ZodTypeAny, z.output<Schema>>(definition);
}

export const integerSchema = z.number().int();

export const timestampSchema = z.number().describe("Unix milliseconds");

/** The page size in a query string. */
export const limitSchema = z.coerce.number().int().min(1).max(1000).default(100);

export const modelIdSchema = createLineSchema(256);

/** Accepts any of the lower-case `values`, ignoring case and surrounding whitespace. */
export function createCaseInsensitiveEnum<Value extends string>(
  values: readonly [Value, ...Value[]],
): z.ZodType<Value, z.ZodTypeDef, unknown> {
  return z.preprocess(
    (value) => (typeof value === "string" ? value.trim().toLowerCase() : value),
    // Zod's default message quotes the input, which may be private, and some validation errors are logged.
    z.enum(values, { errorMap: () => ({ message: `must be one of ${values.join(", ")}` }) }),
  );
}

/** The agent name under which the admin token's calls are booked. */
export const ADMIN = "admin";

/** The controller that owns initiatives. The name is reserved. */
export const INITIATIVE_TRACKER = "InitiativeTracker";

export const usdSchema = z.number().finite().nonnegative().max(MAX_USD);

const chainLinkSchema = z.strictObject({ door: lowerCaseNameSchema, modelId: modelIdSchema });

export type ChainLink = z.infer<typeof chainLinkSchema>;

export const chainLinksSchema = createListSchema(chainLinkSchema, { min: 1, max: 16 });

export const STALE_MODES = ["book-conservative", "fail-closed"] as const;
