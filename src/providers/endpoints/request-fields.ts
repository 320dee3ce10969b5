import { MAX_TOKENS } from "../../contracts/price-point";
import { createBadFieldError, type JsonNode } from "../../lib/json/json-node";

const MAX_CHOICE_COUNT = 1000;

export function readInteger(parent: JsonNode | undefined, name: string, alias?: string): number | undefined {
  const value = parent?.get(name, alias)?.number;
  if (value === undefined) return undefined;
  if (!Number.isInteger(value)) throw createBadFieldError(name, "must be a whole number");
  return Math.min(value, MAX_TOKENS);
}

/** Some servers treat a limit of 0 or less as no limit. */
export function readOutputLimit(parent: JsonNode | undefined, name: string, alias?: string): number | undefined {
  const limit = readInteger(parent, name, alias);
  return limit !== undefined && limit > 0 ? limit : undefined;
}

export function readChoiceCount(parent: JsonNode | undefined, name: string, alias?: string): number {
  const count = readInteger(parent, name, alias) ?? 1;
  if (count > MAX_CHOICE_COUNT) throw createBadFieldError(name, `must be at most ${MAX_CHOICE_COUNT}, but is ${count}`);
  return Math.max(1, count);
}

/** A list of numbers is the token ids of one input. */
export const countInputs = (items: JsonNode[]): number =>
  items.length === 0 || !Number.isNaN(items[0]!.number) ? 1 : items.length;

/** Makes a caller's name for a field, type or tier safe to repeat in a message. */
export const sanitizeName = (name: string): string => name.slice(0, 60).replace(/[^\w:.-]/g, "_");

/** Reads a type or mode, in lower case. */
export const readKeyword = (value: JsonNode | undefined): string | undefined =>
  value && sanitizeName(value.text).toLowerCase();
