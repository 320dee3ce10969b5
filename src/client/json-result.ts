/** Returns the path and the type of the first part of `value` that JSON would change, such as `.items[2] is a Date`. */
function findChangedPart(value: unknown, ancestors: Set<object>): string | undefined {
  if (value === null || typeof value === "string" || typeof value === "boolean") return undefined;
  if (typeof value === "number") return Number.isFinite(value) ? undefined : ` is ${value}`;
  if (typeof value !== "object") return value === undefined ? " is undefined" : ` is a ${typeof value}`;
  if (ancestors.has(value)) return " is a circular reference";

  const isArray = Array.isArray(value);
  const prototype = Object.getPrototypeOf(value) as object | null;
  // A plain object from another realm, as under Jest, has a different `Object.prototype`.
  if (!isArray && prototype !== null && Object.getPrototypeOf(prototype) !== null)
    return ` is an instance of ${value.constructor.name}`;
  ancestors.add(value);
  for (const [key, item] of isArray ? value.entries() : Object.entries(value)) {
    // An omitted property also reads as undefined.
    const problem = item === undefined && !isArray ? undefined : findChangedPart(item, ancestors);
    if (problem) return (isArray ? `[${key}]` : `.${key}`) + problem;
  }
  ancestors.delete(value);
  return undefined;
}

/** Returns undefined for undefined. Throws a `TypeError` about `subject` if a replay would not return an equal value. */
export function serializeResult(result: unknown, subject: string, maxBytes: number): string | undefined {
  if (result === undefined) return undefined;
  const problem = findChangedPart(result, new Set());
  if (problem) throw new TypeError(`${subject} must return plain JSON data, but result${problem}.`);
  const json = JSON.stringify(result);
  const byteCount = Buffer.byteLength(json);
  if (byteCount > maxBytes)
    throw new TypeError(`${subject} returned ${byteCount} bytes of JSON, and the limit is ${maxBytes}.`);
  return json;
}

export const parseResult = <Result>(json: string | undefined): Result =>
  (json === undefined ? undefined : JSON.parse(json)) as Result;
