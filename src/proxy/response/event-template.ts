import { BACKSLASH, QUOTE, SHORT_ESCAPE } from "../../lib/json/string-scanner";
import { countStringBytes, tryParseJson } from "../../lib/json/json-value";
import type { DeltaFields } from "../../providers/endpoints/usage-meter";

/** `content` and `string` exclude their quotes. */
type Variable = "content" | "string" | "count" | "spaces" | "none";

/** The literal bytes up to a value that varies. */
interface Segment {
  length: number;
  /** Each whole eight bytes as a double, which compares them at once. Without NUL bytes, equal doubles have equal bytes. */
  words: number[];
  remainingBytes: number[];
  variable: Variable;
}

const MAX_EVENT_BYTES = 4096;
/** Every count of this many digits is a valid token count. */
const MAX_COUNT_DIGITS = 7;
const SPACE = 0x20;
const ZERO = 0x30;
const NINE = 0x39;

/** One line of data. The first group ends where Anthropic pads an event with spaces. */
const EVENT_PATTERN = /^((?:event: [\w.]+\r?\n)?data: ?\{[^\r\n]*?) *\}\r?\n\r?\n$/;
/** A member whose value is a non-empty string or a count, or else any string. */
const TOKEN_PATTERN = /"(\w+)": *("(?:[^"\\]|\\.)+"|[1-9]\d{0,6}(?![\d.eE]))|"(?:[^"\\]|\\.)*"/g;

export const createDataView = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

function createSegment(literal: Buffer, variable: Variable): Segment {
  const words: number[] = [];
  const remainingBytes: number[] = [];
  let offset = 0;
  for (; offset + 8 <= literal.length; offset += 8) words.push(literal.readDoubleLE(offset));
  for (; offset < literal.length; offset++) remainingBytes.push(literal[offset]!);
  return { length: literal.length, words, remainingBytes, variable };
}

/**
 * Recognises events that equal a parsed one except for the values of some members. Such an event has the same JSON
 * structure, so comparing its bytes replaces parsing it.
 */
export class EventTemplate {
  /** The UTF-8 size of the generated text in the last event that matched. */
  contentBytes = 0;
  private stringBytes = 0;

  private constructor(private readonly segments: readonly Segment[]) {}

  /** `event` must hold valid JSON. Returns undefined unless one content member accounts for all of `contentBytes`. */
  static create(event: Buffer, fields: DeltaFields, contentBytes: number): EventTemplate | undefined {
    const text = event.length <= MAX_EVENT_BYTES ? event.toString("latin1") : "";
    const head = EVENT_PATTERN.exec(text)?.[1];
    if (head === undefined) return undefined;

    const segments: Segment[] = [];
    let start = 0;
    for (const { 0: token, 1: name = "", 2: value = "", index } of head.matchAll(TOKEN_PATTERN)) {
      const isString = value.startsWith('"');
      const isContent = isString && fields.content.includes(name);
      if (!isContent && !fields.variable.includes(name)) continue;
      const valueEnd = index + token.length - Number(isString);
      const end = valueEnd - value.length + 2 * Number(isString);
      segments.push(createSegment(event.subarray(start, end), isContent ? "content" : isString ? "string" : "count"));
      start = valueEnd;
    }
    segments.push(createSegment(event.subarray(start, head.length), "spaces"));
    segments.push(createSegment(event.subarray(text.lastIndexOf("}")), "none"));
    if (segments.filter(({ variable }) => variable === "content").length !== 1) return undefined;

    const template = new EventTemplate(segments);
    const isMatch = template.match(event, createDataView(event), 0) === event.length;
    return isMatch && template.contentBytes === contentBytes ? template : undefined;
  }

  /** Returns the end of the event at `offset`, or -1 if it is incomplete or differs. `view` is a view of `bytes`. */
  match(bytes: Buffer, view: DataView, offset: number): number {
    for (const { length, words, remainingBytes, variable } of this.segments) {
      if (offset + length > bytes.length) return -1;
      for (let index = 0; index < words.length; index++, offset += 8)
        if (view.getFloat64(offset, true) !== words[index]) return -1;
      for (let index = 0; index < remainingBytes.length; index++, offset++)
        if (bytes[offset] !== remainingBytes[index]) return -1;
      if (variable === "spaces") while (offset < bytes.length && bytes[offset] === SPACE) offset++;
      else if (variable === "count") offset = skipCount(bytes, offset);
      else if (variable !== "none") offset = this.skipString(bytes, offset);
      if (offset === -1) return -1;
      if (variable === "content") this.contentBytes = this.stringBytes;
    }
    return offset;
  }

  /** Returns the offset of the closing quote and sets `stringBytes`, or returns -1 for an invalid string. */
  private skipString(bytes: Buffer, start: number): number {
    let escapeCount = 0;
    let needsDecoding = false;
    for (let offset = start; offset < bytes.length; offset++) {
      const byte = bytes[offset]!;
      if (byte === QUOTE) {
        if (!needsDecoding) this.stringBytes = offset - start - escapeCount;
        else {
          const value = tryParseJson(bytes.toString("utf8", start - 1, offset + 1));
          if (value === undefined) return -1;
          this.stringBytes = countStringBytes(value);
        }
        return offset;
      }
      if (byte < SPACE) return -1;
      if (byte === BACKSLASH) {
        escapeCount++;
        if (!SHORT_ESCAPE[bytes[++offset]!]) needsDecoding = true;
      } else if (byte > 0x7f) needsDecoding = true;
    }
    return -1;
  }
}

/** Returns the end of a positive integer, or -1. */
function skipCount(bytes: Buffer, start: number): number {
  const maxEnd = Math.min(bytes.length, start + MAX_COUNT_DIGITS);
  let end = start;
  while (end < maxEnd && bytes[end]! >= ZERO && bytes[end]! <= NINE) end++;
  return end === start || bytes[start] === ZERO ? -1 : end;
}
