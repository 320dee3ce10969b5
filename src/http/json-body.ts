import { createValidationError, getJsonErrorOffset, PurserError } from "../lib/errors";
import { findRoundedNumberPath, findStringEnd } from "../lib/json/json-numbers";
import { CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT } from "../lib/json/json-scanner";
import { QUOTE } from "../lib/json/string-scanner";
import { sanitizeLine } from "../lib/text";

export interface JsonLimits {
  maxValueCount: number;
  maxNameCount: number;
}

export const ADMIN_JSON_LIMITS: JsonLimits = { maxValueCount: 100_000, maxNameCount: 100_000 };
/** An agent's largest field is 64 KiB of JSON, which holds at most 32,768 values or 13,107 names. */
export const AGENT_JSON_LIMITS: JsonLimits = { maxValueCount: 33_000, maxNameCount: 13_200 };

const MAX_DEPTH = 64;
const MAX_FIELD_BYTES = 100;
const MAX_PATH_LENGTH = 300;
const SPACE = 0x20;
// Unlike `Buffer.toString`, it removes a byte order mark.
const UTF8_DECODER = new TextDecoder();

/**
 * Throws at the first byte that exceeds a limit, and names the top-level field that contains it. It allocates nothing,
 * whereas `JSON.parse` blocks the event loop for 100 ms or more on a megabyte of small values.
 */
function assertWithinLimits(bytes: Buffer, { maxValueCount, maxNameCount }: JsonLimits): void {
  let [depth, valueCount, nameCount, previousByte, stringOffset, fieldOffset] = [0, 0, 0, 0, -1, -1];
  let problem: string | undefined;
  for (let offset = 0; offset < bytes.length && problem === undefined; offset++) {
    const byte = bytes[offset]!;
    if (byte <= SPACE) continue;
    if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
    else if (previousByte === COMMA || previousByte === OPEN_ARRAY || previousByte === OPEN_OBJECT) valueCount++;
    previousByte = byte;

    if (byte === QUOTE) offset = findStringEnd(bytes, (stringOffset = offset));
    else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) depth++;
    else if (byte === COLON) {
      nameCount++;
      if (depth === 1) fieldOffset = stringOffset;
    }

    if (depth > MAX_DEPTH + 1) problem = `nests more than ${MAX_DEPTH} levels deep`;
    else if (valueCount > maxValueCount) problem = `contains more than ${maxValueCount} values`;
    else if (nameCount > maxNameCount) problem = `contains more than ${maxNameCount} names`;
  }
  if (problem === undefined) return;
  if (fieldOffset === -1) throw createValidationError("body", problem);
  const fieldEnd = Math.min(findStringEnd(bytes, fieldOffset), fieldOffset + MAX_FIELD_BYTES);
  throw createValidationError(bytes.toString("utf8", fieldOffset + 1, fieldEnd), problem);
}

/** An empty body is parsed as `{}`, so that `curl -X POST` without data can freeze. */
export function parseJsonBody(bytes: Buffer, limits: JsonLimits): unknown {
  assertWithinLimits(bytes, limits);
  const text = UTF8_DECODER.decode(bytes);
  if (text.trim() === "") return {};

  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch (error) {
    const offset = getJsonErrorOffset(error);
    throw new PurserError(
      "bad_request",
      `body: is not valid JSON${offset === undefined ? "" : `, at character ${offset}`}`,
    );
  }
  if (typeof body !== "object" || body === null || Array.isArray(body))
    throw createValidationError("body", "must be a JSON object");
  const roundedPath = findRoundedNumberPath(bytes);
  if (roundedPath)
    throw createValidationError(
      sanitizeLine(roundedPath.join("."), MAX_PATH_LENGTH),
      "is a number that a 64-bit float cannot hold, so it would be rounded. Send fewer digits, or send it as a string.",
    );
  return body;
}
