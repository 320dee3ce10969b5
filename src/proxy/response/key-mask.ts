import { EMPTY_BUFFER } from "./response-reader";

/** Overwrites a key wherever a response repeats it, as Google's errors do. The response keeps its length. */
export class KeyMask {
  /** The end of the last chunk, if it is a prefix of the key. */
  private withheldBytes = EMPTY_BUFFER;

  constructor(private readonly key: Buffer) {}

  push(chunk: Buffer): Buffer {
    const { key } = this;
    let bytes = this.withheldBytes.length > 0 ? Buffer.concat([this.withheldBytes, chunk]) : chunk;
    for (let index = bytes.indexOf(key); index !== -1; index = bytes.indexOf(key, index + key.length)) {
      if (bytes === chunk) bytes = Buffer.from(chunk);
      bytes.fill("*", index, index + key.length);
    }

    let suffixStart = Math.max(0, bytes.length - key.length + 1);
    while (suffixStart < bytes.length && !this.isKeyPrefix(bytes, suffixStart)) suffixStart++;
    this.withheldBytes = suffixStart === bytes.length ? EMPTY_BUFFER : bytes.subarray(suffixStart);
    return suffixStart === bytes.length ? bytes : bytes.subarray(0, suffixStart);
  }

  end(): Buffer {
    return this.withheldBytes;
  }

  private isKeyPrefix(bytes: Buffer, start: number): boolean {
    for (let index = start; index < bytes.length; index++) if (bytes[index] !== this.key[index - start]) return false;
    return true;
  }
}
