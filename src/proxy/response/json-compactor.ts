import { CLOSE_ARRAY, CLOSE_OBJECT, COMMA, MAX_NESTING, OPEN_ARRAY, OPEN_OBJECT } from "../../lib/json/json-scanner";
import { BACKSLASH, QUOTE } from "../../lib/json/string-scanner";
import { asObject, type JsonObject, OMITTED_BYTES_KEY, tryParseJson } from "../../lib/json/json-value";

/** Only generated text and media make a string this long. */
const MAX_STRING_BYTES = 4096;
/** Only vectors and log probabilities make a list this long, and usage is never in one. */
const MAX_LIST_BYTES = 1024 * 1024;
/** A document that is larger than this even after compaction is not read. */
const MAX_DOCUMENT_BYTES = 4 * 1024 * 1024;
const PLACEHOLDER_BYTES = 64;
const NOT_A_LIST = Infinity;

/**
 * Extracts the top-level JSON objects from a byte stream in bounded memory. It replaces each long string with its
 * length and drops the tail of each very long list, so 100 MB of embeddings are metered in 2 MB.
 */
export class JsonCompactor {
  private output = Buffer.alloc(0);
  private length = 0;
  /** For each open list, the value of `length` at its start. `NOT_A_LIST` for each open object. */
  private readonly openOffsets: number[] = [];
  /** The depth of the list whose tail is being dropped, or 0. */
  private skipDepth = 0;
  /** The offset in `output` of the open string, or -1. */
  private stringOffset = -1;
  private stringBytes = 0;
  private isEscaped = false;
  private hasGivenUp = false;

  constructor(private readonly onDocument: (document: JsonObject) => void) {}

  get bufferedBytes(): number {
    return this.output.length;
  }

  push(chunk: Buffer): void {
    if (this.hasGivenUp) return;
    this.ensureCapacity(chunk.length + PLACEHOLDER_BYTES);
    for (let index = 0; index < chunk.length; ) {
      if (this.stringOffset !== -1) index = this.readString(chunk, index);
      else this.readStructuralByte(chunk[index++]!);
    }
    this.hasGivenUp = this.length > MAX_DOCUMENT_BYTES || this.openOffsets.length > MAX_NESTING;
    if (this.hasGivenUp) this.output = Buffer.alloc(0);
  }

  private readStructuralByte(byte: number): void {
    const { openOffsets } = this;
    if (openOffsets.length === 0 && byte !== OPEN_OBJECT) return;
    if (byte === QUOTE) {
      this.stringOffset = this.length;
      this.stringBytes = 0;
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      openOffsets.push(byte === OPEN_ARRAY ? this.length : NOT_A_LIST);
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
      if (openOffsets.length === this.skipDepth) this.skipDepth = 0;
      openOffsets.pop();
    } else if (byte === COMMA && this.skipDepth === 0 && this.length - openOffsets.at(-1)! > MAX_LIST_BYTES) {
      this.skipDepth = openOffsets.length;
    }
    if (this.skipDepth === 0) this.output[this.length++] = byte;
    if (openOffsets.length === 0) this.finishDocument();
  }

  /** Returns the index after the closing quote, or the length of `chunk`. */
  private readString(chunk: Buffer, start: number): number {
    let { isEscaped } = this;
    let end = start;
    for (; end < chunk.length && (isEscaped || chunk[end] !== QUOTE); end++)
      isEscaped = !isEscaped && chunk[end] === BACKSLASH;
    this.isEscaped = isEscaped;
    this.stringBytes += end - start;

    const isClosed = end < chunk.length;
    if (isClosed) end++;
    if (this.skipDepth === 0 && this.stringBytes <= MAX_STRING_BYTES) {
      this.length += chunk.copy(this.output, this.length, start, end);
    } else if (this.skipDepth === 0 && isClosed) {
      const placeholder = `{"${OMITTED_BYTES_KEY}":${this.stringBytes}}`;
      this.length = this.stringOffset + this.output.write(placeholder, this.stringOffset);
    }
    if (isClosed) this.stringOffset = -1;
    return end;
  }

  private finishDocument(): void {
    const document = tryParseJson(this.output.toString("utf8", 0, this.length));
    this.length = 0;
    if (document !== undefined) this.onDocument(asObject(document));
  }

  private ensureCapacity(addedBytes: number): void {
    if (this.length + addedBytes <= this.output.length) return;
    const previous = this.output;
    this.output = Buffer.allocUnsafe(Math.ceil(1.5 * (this.length + addedBytes)));
    previous.copy(this.output, 0, 0, this.length);
  }
}
