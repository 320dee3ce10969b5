// Finds the numbers of a JSON text that `JSON.parse` would round.
import { CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT } from "./json-scanner";
import { BACKSLASH, QUOTE } from "./string-scanner";

/** A double preserves every decimal of up to this many digits. */
const ALWAYS_EXACT_DIGITS = 15;
/** C's `%.17g` prints a double with this many digits, although fewer may identify it. */
const ROUND_TRIP_DIGITS = 17;
const NUMBER_PATTERN = /^(\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i;
const [DIGIT_0, DIGIT_9, DOT, PLUS, MINUS, LOWER_E, UPPER_E] = Buffer.from("09.+-eE");

const isDigit = (byte: number): boolean => byte >= DIGIT_0! && byte <= DIGIT_9!;

/** Returns the offset of the quote that ends the string at `startOffset`, or at least `bytes.length` if none does. */
export function findStringEnd(bytes: Buffer, startOffset: number): number {
  let offset = startOffset + 1;
  while (offset < bytes.length && bytes[offset] !== QUOTE) offset += bytes[offset] === BACKSLASH ? 2 : 1;
  return offset;
}

/** The significant digits of an unsigned number, and the position of its decimal point relative to them. */
function normalizeDecimal(text: string): { digits: string; exponent: number } {
  const [, integer = "", fraction = "", exponent = "0"] = NUMBER_PATTERN.exec(text)!;
  const [, zeros = "", digits = ""] = /^(0*)(\d*[1-9])?/.exec(integer + fraction)!;
  return { digits, exponent: digits === "" ? 0 : Number(exponent) + integer.length - zeros.length };
}

/** Whether the double for the unsigned `text` is written back with the same value, or `text` is that double's own. */
function isPreserved(text: string): boolean {
  const value = Number(text);
  if (String(value) === text) return true;
  if (!Number.isFinite(value)) return false;
  const { digits, exponent } = normalizeDecimal(text);
  const isEqual = (otherText: string): boolean => {
    const other = normalizeDecimal(otherText);
    return other.digits === digits && other.exponent === exponent;
  };
  const isFloat = /[.e]/i.test(text) && digits.length <= ROUND_TRIP_DIGITS;
  return isEqual(String(value)) || (isFloat && isEqual(value.toPrecision(digits.length)));
}

/** Returns the path of the first number that parsing would round. `bytes` must be valid JSON. */
export function findRoundedNumberPath(bytes: Buffer): string[] | undefined {
  // For each open container, the index of its current item or the offset of its current name.
  const positions: number[] = [];
  const isArray: boolean[] = [];
  let stringOffset = 0;
  for (let offset = 0; offset < bytes.length; offset++) {
    const byte = bytes[offset]!;
    if (byte === QUOTE) offset = findStringEnd(bytes, (stringOffset = offset));
    else if (byte === COLON) positions[positions.length - 1] = stringOffset;
    else if (byte === COMMA) positions[positions.length - 1]!++;
    else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) isArray[positions.push(0) - 1] = byte === OPEN_ARRAY;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) positions.pop();
    else if (isDigit(byte)) {
      const startOffset = offset;
      let hasExponent = false;
      for (let next = bytes[offset + 1]!; ; next = bytes[++offset + 1]!) {
        if (next === LOWER_E || next === UPPER_E) hasExponent = true;
        else if (!isDigit(next) && next !== DOT && next !== PLUS && next !== MINUS) break;
      }
      if (!hasExponent && offset - startOffset < ALWAYS_EXACT_DIGITS) continue;
      if (isPreserved(bytes.toString("latin1", startOffset, offset + 1))) continue;
      return positions.map((position, depth) =>
        isArray[depth]
          ? String(position)
          : (JSON.parse(bytes.toString("utf8", position, findStringEnd(bytes, position) + 1)) as string),
      );
    }
  }
  return undefined;
}
