import { z } from "zod";
import { PurserError } from "../lib/errors";
import { quoteInline, SAFE_LINE_PATTERN } from "../lib/text";
import { TAG_WILDCARD } from "./tag-wildcard";

/** Keys are in lower case and in sorted order, so `JSON.stringify` gives the canonical form. Values keep their case. */
export type Tags = Readonly<Record<string, string>>;

export type TagEntry = readonly [key: string, value: string];

export const MAX_TAG_COUNT = 8;
export const MAX_TAG_KEY_LENGTH = 64;
export const MAX_TAG_VALUE_LENGTH = 128;
export const TAGS_HEADER = "x-purser-tags";

// The first letter keeps out `__proto__`, and the integer keys that an object would reorder.
const KEY_PATTERN = new RegExp(`^[a-z][a-z0-9_.-]{0,${MAX_TAG_KEY_LENGTH - 1}}$`);
const MAX_QUOTED_LENGTH = 80;

const describeTag = (text: string): string => `tag ${quoteInline(text, MAX_QUOTED_LENGTH)}`;

export const createTagError = (field: string, problem: string): PurserError =>
  new PurserError("bad_request", `${field}: ${problem}`, { field });

const normalizeKey = (key: string): string => key.trim().toLowerCase();

function findKeyProblem(key: string): string | undefined {
  if (KEY_PATTERN.test(key)) return undefined;
  return `must have a key of 1 to ${MAX_TAG_KEY_LENGTH} letters, digits, dots, dashes or underscores that begins with a letter`;
}

function findValueProblem(value: string): string | undefined {
  if (value === "") return "has an empty value";
  if (value.length > MAX_TAG_VALUE_LENGTH)
    return `has a value of ${value.length} characters, and the limit is ${MAX_TAG_VALUE_LENGTH}`;
  if (value === TAG_WILDCARD) return `cannot have the value ${TAG_WILDCARD}, which stands for each value in a cap`;
  return SAFE_LINE_PATTERN.test(value) ? undefined : "must have a value of one line, with no control characters";
}

/** `value` must be trimmed. */
export const isValidTagValue = (value: string): boolean => findValueProblem(value) === undefined;

/** `entries` must be valid, with distinct keys. It is sorted in place. */
export function buildTags(entries: TagEntry[]): Tags {
  const tags: Record<string, string> = {};
  for (const [key, value] of entries.sort((first, second) => (first[0] < second[0] ? -1 : 1))) tags[key] = value;
  return tags;
}

/** Returns the canonical tags, or else a message that names the first invalid one. */
function normalizeTags(entries: readonly (readonly [string, unknown])[]): Tags | string {
  const validEntries: TagEntry[] = [];
  for (const [rawKey, rawValue] of entries) {
    if (typeof rawValue !== "string") return `${describeTag(rawKey)} must have a string as its value`;
    const key = normalizeKey(rawKey);
    const value = rawValue.trim();
    const problem = findKeyProblem(key) ?? findValueProblem(value);
    if (problem) return `${describeTag(rawKey)} ${problem}`;
    const duplicate = validEntries.find((entry) => entry[0] === key);
    if (duplicate && duplicate[1] !== value) return `${describeTag(key)} is given twice, with different values`;
    if (!duplicate && validEntries.push([key, value]) > MAX_TAG_COUNT)
      return `${describeTag(key)} exceeds the limit of ${MAX_TAG_COUNT} tags`;
  }
  return buildTags(validEntries);
}

function validateTags(entries: readonly TagEntry[], field: string): Tags {
  const tags = normalizeTags(entries);
  if (typeof tags === "string") throw createTagError(field, tags);
  return tags;
}

function splitPair(text: string, field: string): TagEntry {
  const index = text.indexOf("=");
  if (index === -1) throw createTagError(field, `${describeTag(text)} must have the form KEY=VALUE`);
  return [text.slice(0, index), text.slice(index + 1)];
}

/** Returns `text` in lower case. Throws `bad_request` for `field`, as do the other parsers here. */
export function parseTagKey(text: string, field: string): string {
  const key = normalizeKey(text);
  const problem = findKeyProblem(key);
  if (problem) throw createTagError(field, `${describeTag(text)} ${problem}`);
  return key;
}

/** Parses one `KEY=VALUE`. The value may contain further equals signs. */
export function parseTagPair(text: string, field: string, { allowWildcard = false } = {}): TagEntry {
  const entry = splitPair(text, field);
  if (allowWildcard && entry[1].trim() === TAG_WILDCARD) return [parseTagKey(entry[0], field), TAG_WILDCARD];
  return Object.entries(validateTags([entry], field))[0]!;
}

/** Parses the values of a repeated option, such as `--tag KEY=VALUE`. */
export function parseTagPairs(texts: readonly string[], field: string): Tags {
  return validateTags(
    texts.map((text) => splitPair(text, field)),
    field,
  );
}

function decodeHeaderText(text: string, pair: string): string {
  if (!/[%\x80-\xff]/.test(text)) return text;
  try {
    // Node.js reads a header as Latin-1, so unencoded UTF-8 arrives as one character for each byte.
    return decodeURIComponent(text.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`));
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
    throw createTagError(TAGS_HEADER, `${describeTag(pair)} is not valid percent-encoded UTF-8`);
  }
}

/** Parses the value of `x-purser-tags`, such as `customer=acme, project=apollo`. */
export function parseTagsHeader(header: string): Tags {
  const entries: TagEntry[] = [];
  for (const pair of header.split(",")) {
    if (pair.trim() === "") continue;
    const [key, value] = splitPair(pair, TAGS_HEADER);
    entries.push([decodeHeaderText(key, pair), decodeHeaderText(value, pair)]);
  }
  return validateTags(entries, TAGS_HEADER);
}

/** The value of the column `calls.tags`. */
export function serializeTags(tags: Tags | null): string | null {
  const json = tags && JSON.stringify(tags);
  return json === "{}" ? null : json;
}

export const deserializeTags = (json: string | null): Tags | null =>
  json === null ? null : (JSON.parse(json) as Tags);

/** Such as "customer=acme, project=apollo". */
export function formatTags(tags: Tags): string {
  return Object.entries(tags)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");
}

/** Tags in a request's body. Invalid ones are a `bad_request`, as in the header. */
export const tagsSchema = z.preprocess((input, context) => {
  const isObject = typeof input === "object" && input !== null && !Array.isArray(input);
  const tags = isObject ? normalizeTags(Object.entries(input)) : 'must be an object, such as {"customer": "acme"}';
  if (typeof tags !== "string") return tags;
  context.addIssue({ code: "custom", message: tags, fatal: true, params: { errorCode: "bad_request" } });
  return z.NEVER;
}, z.record(z.string())) as z.ZodType<Tags, z.ZodTypeDef, Tags>;

/** Tags in a response. */
export const tagsViewSchema = z.record(z.string());
