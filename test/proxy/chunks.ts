/** Splits `bytes` into non-empty chunks. Each offset is taken modulo `bytes.length + 1`. */
export function splitAtOffsets(bytes: Buffer, offsets: number[]) {
  const endOffsets = [...new Set([...offsets.map((offset) => offset % (bytes.length + 1)), bytes.length])].sort(
    (a, b) => a - b,
  );
  return endOffsets
    .map((end, index) => bytes.subarray(endOffsets[index - 1] ?? 0, end))
    .filter((chunk) => chunk.length > 0);
}

/** Pushes `bytes` to `reader` in chunks split at `offsets`, and returns the reader's concatenated output. */
export const feedChunks = (reader, bytes: Buffer, offsets: number[]) =>
  Buffer.concat([...splitAtOffsets(bytes, offsets).map((chunk) => reader.push(chunk)), reader.end()]);
