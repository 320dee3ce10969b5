import { setImmediate } from "node:timers/promises";
import { PurserError } from "../errors";
import { type JsonIndex, JsonScanner, MAX_ENTRIES, OPEN_ARRAY, OPEN_OBJECT } from "./json-scanner";
import { QUOTE } from "./string-scanner";

const BYTES_PER_CLOCK_READ = 32 * 1024;
const STEP_MS = 2;
const BYTES_PER_NUMBER = 8;
// Far longer than any name, type or number that affects a price.
const MAX_TEXT_BYTES = 2048;
const LETTER_F = 0x66;
const LETTER_N = 0x6e;
const LOWER_CASE_BIT = 0x20;

export type StepRunner = (step: () => boolean) => Promise<boolean>;

const runAfterYield: StepRunner = (step) => setImmediate().then(step);

/** An upper bound on `indexBytes`. An entry has three slots, and takes at least two bytes of the document. */
export const getMaxIndexBytes = (documentBytes: number): number =>
  Math.min(MAX_ENTRIES, Math.ceil(documentBytes / 2)) * 3 * BYTES_PER_NUMBER;

export const createBadFieldError = (field: string, problem: string): PurserError =>
  new PurserError("bad_request", `${field}: ${problem}`);

/** A view of one value in a request body. `slot` is the position of its entry in `index`. */
export class JsonNode {
  private constructor(
    readonly bytes: Buffer,
    private readonly index: JsonIndex,
    private readonly slot: number,
  ) {}

  /** Rejects unless `bytes` is one JSON object. `runStep` runs each `STEP_MS` of the scan of a large document. */
  static async parseObject(bytes: Buffer, runStep: StepRunner = runAfterYield): Promise<JsonNode> {
    const scanner = new JsonScanner(bytes);
    const scanStep = (): boolean => {
      const deadline = performance.now() + STEP_MS;
      while (!scanner.advance(BYTES_PER_CLOCK_READ)) if (performance.now() > deadline) return false;
      return true;
    };
    let isComplete = scanner.advance(BYTES_PER_CLOCK_READ);
    while (!isComplete) isComplete = await runStep(scanStep);
    const root = new JsonNode(bytes, scanner.index, 0);
    if (!root.isObject) throw createBadFieldError("body", "must be a JSON object");
    return root;
  }

  /** The memory that the index of the whole document takes. */
  get indexBytes(): number {
    return this.index.length * BYTES_PER_NUMBER;
  }

  get start(): number {
    return this.index[this.slot]!;
  }

  get end(): number {
    return this.index[this.slot + 1]!;
  }

  get isObject(): boolean {
    return this.bytes[this.start] === OPEN_OBJECT;
  }

  get isString(): boolean {
    return this.bytes[this.start] === QUOTE;
  }

  /** Whether it is anything but `false`, `null` or an empty array. */
  get isSet(): boolean {
    const firstByte = this.bytes[this.start];
    return firstByte === OPEN_ARRAY ? this.hasChildren : firstByte !== LETTER_F && firstByte !== LETTER_N;
  }

  get hasChildren(): boolean {
    return this.index[this.slot + 2]! > this.slot + 3;
  }

  /** The value's original bytes. */
  get source(): Buffer {
    return this.bytes.subarray(this.start, this.end);
  }

  /** A string's content, or the source of any other value. A longer source is truncated to `MAX_TEXT_BYTES`. */
  get text(): string {
    const { bytes, start, end, isString } = this;
    const quoteLength = isString ? 1 : 0;
    const rawText = bytes.toString("utf8", start + quoteLength, Math.min(end - quoteLength, start + MAX_TEXT_BYTES));
    const isEscaped = isString && end - start <= MAX_TEXT_BYTES && rawText.includes("\\");
    return isEscaped ? (JSON.parse(`"${rawText}"`) as string) : rawText;
  }

  /** NaN for anything but a number. */
  get number(): number {
    return this.isString || this.end - this.start > MAX_TEXT_BYTES ? NaN : Number(this.text);
  }

  /** Like `getMember`, but returns undefined for a null member. */
  get(name: string, alias?: string): JsonNode | undefined {
    const member = this.getMember(name, alias);
    return member && member.bytes[member.start] !== LETTER_N ? member : undefined;
  }

  /**
   * Returns the member `name` or `alias`. Servers differ in how they handle duplicate members, letter case and
   * escaped names, so it throws if a provider could read a different value.
   */
  getMember(name: string, alias?: string): JsonNode | undefined {
    if (!this.isObject) return undefined;
    const { index } = this;
    let valueSlot = -1;
    for (let slot = this.slot + 3; slot < index[this.slot + 2]!; slot = index[slot + 5]!) {
      if (index[slot + 2] === 0)
        throw createBadFieldError("body", "the API's field names must be plain ASCII, with no escapes");
      if (!this.matchesName(slot, name) && (alias === undefined || !this.matchesName(slot, alias))) continue;
      if (valueSlot !== -1) throw createBadFieldError(name, "is given more than once");
      valueSlot = slot + 3;
    }
    return valueSlot === -1 ? undefined : new JsonNode(this.bytes, index, valueSlot);
  }

  /** Returns the last member `name` of an object, if it is a string. Unlike `get`, it never throws. */
  findString(name: string): string | undefined {
    const { bytes, index } = this;
    let text: string | undefined;
    for (let slot = this.slot + 3; this.isObject && slot < index[this.slot + 2]!; slot = index[slot + 5]!) {
      const start = index[slot]! + 1;
      const end = index[slot + 1]! - 1;
      if (end - start !== name.length || bytes[start] !== name.charCodeAt(0)) continue;
      const value = new JsonNode(bytes, index, slot + 3);
      if (bytes.toString("latin1", start, end) === name) text = value.isString ? value.text : undefined;
    }
    return text;
  }

  /** Returns an object's first `limit` members, or an empty array for any other value. */
  getEntries(limit: number): [name: string, value: JsonNode][] {
    const { bytes, index } = this;
    const entries: [string, JsonNode][] = [];
    if (!this.isObject) return entries;
    for (let slot = this.slot + 3; slot < index[this.slot + 2]! && entries.length < limit; slot = index[slot + 5]!)
      entries.push([new JsonNode(bytes, index, slot).text, new JsonNode(bytes, index, slot + 3)]);
    return entries;
  }

  /** Returns the items of the array member `name`. Any other value counts as one item, as some APIs allow. */
  getItems(name: string, alias?: string): JsonNode[] {
    return this.get(name, alias)?.listItems(false) ?? [];
  }

  /** Like `getItems`, but returns only objects. */
  getObjects(name: string): JsonNode[] {
    return this.get(name)?.listItems(true) ?? [];
  }

  private listItems(onlyObjects: boolean): JsonNode[] {
    const { bytes, index } = this;
    const firstSlot = bytes[this.start] === OPEN_ARRAY ? this.slot + 3 : this.slot;
    const items: JsonNode[] = [];
    for (let slot = firstSlot; slot < index[this.slot + 2]!; slot = index[slot + 2]!) {
      if (!onlyObjects || bytes[index[slot]!] === OPEN_OBJECT) items.push(new JsonNode(bytes, index, slot));
    }
    return items;
  }

  private matchesName(slot: number, name: string): boolean {
    const start = this.index[slot]! + 1;
    if (this.index[slot + 1]! - 1 - start !== name.length) return false;
    let differingBits = 0;
    for (let offset = 0; offset < name.length; offset++) {
      differingBits |= this.bytes[start + offset]! ^ name.charCodeAt(offset);
      if ((differingBits & ~LOWER_CASE_BIT) !== 0) return false;
    }
    if (differingBits !== 0) throw createBadFieldError(name, "is also given, or only given, in another letter case");
    return true;
  }
}
