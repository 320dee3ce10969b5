/** Passes a response's documents to its meter while the bytes go to the client. */
export interface ResponseReader {
  /** The memory that it holds for unfinished documents. */
  readonly bufferedBytes: number;
  /** Returns the bytes to send to the client. */
  push(chunk: Buffer): Buffer;
  /** Returns the bytes that it had withheld. */
  end(): Buffer;
}

export const EMPTY_BUFFER = Buffer.alloc(0);

/** A document up to this size is buffered and parsed whole. A larger one is compacted as it arrives. */
export const MAX_BUFFERED_BYTES = 256 * 1024;

export const concatBuffers = (pieces: Buffer[]): Buffer => (pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces));
