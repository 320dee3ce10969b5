export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
export const BLOCK_BYTES = 8;

export function createByteSet(characters: string): Uint8Array {
  const set = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) set[byte] = 1;
  return set;
}

export const SHORT_ESCAPE = createByteSet('"\\/bfnrt');

/** For two adjacent bytes, little-endian: 1 if the second is a control byte, a closing quote or part of a rare escape. */
const SPECIAL_PAIRS = new Uint8Array(0x10000).fill(1, 0, 0x20 << 8).fill(1, QUOTE << 8, (QUOTE + 1) << 8);
for (let second = 0; second < 256; second++)
  SPECIAL_PAIRS[(second << 8) | BACKSLASH] = Number(second === BACKSLASH || !SHORT_ESCAPE[second]);

const hasSpecialPair = (word: number): number => SPECIAL_PAIRS[word & 0xffff]! | SPECIAL_PAIRS[word >>> 16]!;

/**
 * Skips the blocks of a JSON string that have only plain characters and common escapes. Source code has an escape in
 * every line, so it branches once for each block. Neither `start` nor the result is within an escape.
 */
export function skipPlainText(view: DataView, start: number, end: number): number {
  if (start >= end || SPECIAL_PAIRS[view.getUint8(start) << 8]) return start;
  let offset = start;
  for (; offset + BLOCK_BYTES < end; offset += BLOCK_BYTES) {
    const evenPairs = hasSpecialPair(view.getInt32(offset, true)) | hasSpecialPair(view.getInt32(offset + 4, true));
    const oddPairs = hasSpecialPair(view.getInt32(offset + 1, true)) | hasSpecialPair(view.getInt32(offset + 5, true));
    if (evenPairs | oddPairs) break;
  }
  return offset > start && view.getUint8(offset - 1) === BACKSLASH ? offset - 1 : offset;
}
