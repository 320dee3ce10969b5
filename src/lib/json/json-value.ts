// Accessors for parsed JSON from a provider, whose shape cannot be relied on.

export type JsonObject = Readonly<Record<string, unknown>>;

/** Replaces a long string in a document that was compacted before parsing. */
export const OMITTED_BYTES_KEY = "purserOmittedBytes";

const EMPTY_OBJECT: JsonObject = {};
const EMPTY_LIST: readonly JsonObject[] = [];

export const asObject = (value: unknown): JsonObject =>
  typeof value === "object" && value !== null ? (value as JsonObject) : EMPTY_OBJECT;

export const asObjects = (value: unknown): readonly JsonObject[] =>
  Array.isArray(value) ? value.map(asObject) : EMPTY_LIST;

export const asString = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

/** Returns `value` if it is a finite number that is not negative. */
export const asAmount = (value: unknown): number | undefined =>
  typeof value === "number" && value >= 0 && Number.isFinite(value) ? value : undefined;

export function getValueAt(object: JsonObject, path: readonly string[]): unknown {
  return path.reduce<unknown>((value, name) => asObject(value)[name], object);
}

/** The UTF-8 size of a string, or of all strings within a value. */
export function countStringBytes(value: unknown): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object" || value === null) return 0;
  let byteCount = 0;
  for (const pending: unknown[] = [value]; pending.length > 0; ) {
    const next = pending.pop();
    const omittedBytes = asAmount(asObject(next)[OMITTED_BYTES_KEY]);
    if (typeof next === "string") byteCount += Buffer.byteLength(next);
    else if (omittedBytes !== undefined) byteCount += omittedBytes;
    else for (const member of Object.values(asObject(next))) pending.push(member);
  }
  return byteCount;
}

/** Returns undefined for text that is not JSON. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
