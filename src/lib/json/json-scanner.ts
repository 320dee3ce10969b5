import { isUtf8 } from "node:buffer";
import { PurserError } from "../errors";
import { BACKSLASH, BLOCK_BYTES, createByteSet, QUOTE, SHORT_ESCAPE, skipPlainText } from "./string-scanner";

export const MAX_NESTING = 256;
/** Counts names and values. The largest real bodies are embedding inputs of 300,000 token ids. */
export const MAX_ENTRIES = 500_000;
/** Bounds the messages and content parts that cost estimation inspects. A long session has a few thousand. */
const MAX_OBJECTS = 100_000;

/**
 * Three slots for each name and value, in document order. The first two are its start and end offsets. The third is,
 * for a value, the slot after its last descendant; for a name, 1 if it is unescaped ASCII and otherwise 0.
 */
export type JsonIndex = number[];

export const COMMA = 0x2c;
export const OPEN_ARRAY = 0x5b;
export const CLOSE_ARRAY = 0x5d;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
export const COLON = 0x3a;
// A string is scanned in blocks, so a shorter step would make no progress.
const MIN_ADVANCE_BYTES = 2 * BLOCK_BYTES;
const LETTER_U = 0x75;

const WHITESPACE = createByteSet(" \t\r\n");
const HEX = createByteSet("0123456789abcdefABCDEF");
const DIGIT = createByteSet("0123456789");
const EXPONENT = createByteSet("eE");
const SIGN = createByteSet("+-");
const LITERALS = ["true", "false", "null"].map((literal) => Buffer.from(literal));
const BYTE_ORDER_MARK = Buffer.from("\ufeff");

/**
 * Validates and indexes JSON bytes. Unlike `JSON.parse`, it keeps duplicate names and byte offsets, copies no string
 * and runs incrementally, so a 32 MB prompt uses little memory and does not block the event loop.
 */
export class JsonScanner {
  readonly index: JsonIndex = [];
  /** The slots in `index` of the unclosed arrays and objects. */
  private readonly openSlots: number[] = [];
  private readonly dataView: DataView;
  private offset = 0;
  private objectCount = 0;
  /** The start of the string value in which the scan has paused, or -1. */
  private pausedStringStart = -1;

  constructor(private readonly bytes: Buffer) {
    if (!isUtf8(bytes)) throw new PurserError("bad_request", "body: is not valid JSON, since it is not UTF-8");
    this.dataView = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    if (this.startsWith(BYTE_ORDER_MARK)) this.offset = BYTE_ORDER_MARK.length;
  }

  /** Scans about `byteCount` more bytes. Returns true at the end of the input, and throws on invalid JSON. */
  advance(byteCount: number): boolean {
    const pauseOffset = this.offset + Math.max(byteCount, MIN_ADVANCE_BYTES);
    while (this.offset < pauseOffset) {
      if (this.scanValue(pauseOffset) && this.closeUntilNextValue()) return true;
      if (this.pausedStringStart !== -1) break;
    }
    return false;
  }

  /** Scans a scalar, or the start of an array or object. Returns false if a nested value must follow, or if it has paused in a string. */
  private scanValue(pauseOffset: number): boolean {
    const { index, openSlots } = this;
    if (index.length >= 3 * MAX_ENTRIES)
      throw new PurserError("too_large", `body: contains more than ${MAX_ENTRIES} JSON names and values`);
    const isResuming = this.pausedStringStart !== -1;
    const firstByte = isResuming ? QUOTE : this.peekByte();
    const start = isResuming ? this.pausedStringStart : this.offset;
    if (firstByte !== OPEN_OBJECT && firstByte !== OPEN_ARRAY) {
      this.pausedStringStart = -1;
      if (firstByte !== QUOTE) this.scanNumberOrLiteral();
      else if (!this.scanString(isResuming ? this.offset : start + 1, pauseOffset)) {
        this.pausedStringStart = start;
        return false;
      }
      index.push(start, this.offset, index.length + 3);
      return true;
    }

    if (openSlots.push(index.length) > MAX_NESTING)
      throw new PurserError("bad_request", `body: nests more than ${MAX_NESTING} levels deep`);
    if (firstByte === OPEN_OBJECT && ++this.objectCount > MAX_OBJECTS)
      throw new PurserError("too_large", `body: contains more than ${MAX_OBJECTS} JSON objects`);
    index.push(start, 0, 0);
    this.offset++;
    if (this.peekByte() === (firstByte === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY)) return true;
    if (firstByte === OPEN_OBJECT) this.scanName();
    return false;
  }

  /** Closes containers until a comma. Returns true if the input ends first. */
  private closeUntilNextValue(): boolean {
    const { index, openSlots, bytes } = this;
    while (openSlots.length > 0) {
      const parent = openSlots[openSlots.length - 1]!;
      const inObject = bytes[index[parent]!] === OPEN_OBJECT;
      if (this.peekByte() === COMMA) {
        this.offset++;
        if (inObject) this.scanName();
        return false;
      }
      this.expectByte(inObject ? CLOSE_OBJECT : CLOSE_ARRAY);
      index[parent + 1] = this.offset;
      index[parent + 2] = index.length;
      openSlots.pop();
    }
    if (this.peekByte() !== -1) this.throwSyntaxError();
    return true;
  }

  private scanName(): void {
    if (this.peekByte() !== QUOTE) this.throwSyntaxError();
    const { bytes, offset: start } = this;
    this.scanString(start + 1, bytes.length);
    let isPlainAscii = 1;
    for (let offset = start; offset < this.offset; offset++)
      if (bytes[offset] === BACKSLASH || bytes[offset]! > 0x7f) isPlainAscii = 0;
    this.index.push(start, this.offset, isPlainAscii);
    this.expectByte(COLON);
  }

  /** Scans a string's content from `startOffset`. Returns false if it has paused, at about `pauseOffset`. */
  private scanString(startOffset: number, pauseOffset: number): boolean {
    const { bytes, dataView } = this;
    const { length } = bytes;
    const endOffset = Math.min(length, pauseOffset);
    let offset = startOffset;
    while (offset < length) {
      offset = skipPlainText(dataView, offset, endOffset);
      if (offset + BLOCK_BYTES >= pauseOffset && pauseOffset < length) {
        this.offset = offset;
        return false;
      }
      while (offset < length && bytes[offset]! >= 0x20 && bytes[offset] !== QUOTE && bytes[offset] !== BACKSLASH)
        offset++;
      if (bytes[offset] === QUOTE) {
        this.offset = offset + 1;
        return true;
      }
      if (bytes[offset] !== BACKSLASH) break;
      if (this.isByteInSet(SHORT_ESCAPE, offset + 1)) offset += 2;
      else if (bytes[offset + 1] === LETTER_U && this.hasFourHexDigits(offset + 2)) offset += 6;
      else break;
    }
    this.offset = offset;
    this.throwSyntaxError();
  }

  private scanNumberOrLiteral(): void {
    const { bytes } = this;
    for (const literal of LITERALS) {
      if (!this.startsWith(literal)) continue;
      this.offset += literal.length;
      return;
    }
    if (bytes[this.offset] === 0x2d) this.offset++;
    if (bytes[this.offset] === 0x30) this.offset++;
    else this.scanDigits();
    if (bytes[this.offset] === 0x2e) {
      this.offset++;
      this.scanDigits();
    }
    if (!this.isByteInSet(EXPONENT, this.offset)) return;
    this.offset += this.isByteInSet(SIGN, this.offset + 1) ? 2 : 1;
    this.scanDigits();
  }

  private scanDigits(): void {
    if (!this.isByteInSet(DIGIT, this.offset)) this.throwSyntaxError();
    while (this.isByteInSet(DIGIT, this.offset)) this.offset++;
  }

  private hasFourHexDigits(offset: number): boolean {
    return (
      this.isByteInSet(HEX, offset) &&
      this.isByteInSet(HEX, offset + 1) &&
      this.isByteInSet(HEX, offset + 2) &&
      this.isByteInSet(HEX, offset + 3)
    );
  }

  private isByteInSet(set: Uint8Array, offset: number): boolean {
    return offset < this.bytes.length && set[this.bytes[offset]!] === 1;
  }

  private startsWith(prefix: Buffer): boolean {
    for (let index = 0; index < prefix.length; index++) {
      if (this.bytes[this.offset + index] !== prefix[index]) return false;
    }
    return true;
  }

  /** Skips whitespace and returns the next byte, or -1 at the end. */
  private peekByte(): number {
    while (this.isByteInSet(WHITESPACE, this.offset)) this.offset++;
    return this.offset < this.bytes.length ? this.bytes[this.offset]! : -1;
  }

  private expectByte(byte: number): void {
    if (this.peekByte() !== byte) this.throwSyntaxError();
    this.offset++;
  }

  private throwSyntaxError(): never {
    const location =
      this.offset < this.bytes.length ? `at byte ${this.offset}` : `since it is truncated after ${this.offset} bytes`;
    throw new PurserError("bad_request", `body: is not valid JSON, ${location}`);
  }
}
