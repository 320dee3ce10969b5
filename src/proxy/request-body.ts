import assert from "node:assert";
import type { IncomingMessage } from "node:http";
import { promisify } from "node:util";
import zlib from "node:zlib";
import { PurserError } from "../lib/errors";
import type { FairScheduler } from "../lib/fair-scheduler";
import { getMaxIndexBytes, JsonNode } from "../lib/json/json-node";
import { createMemoryLease, MEGABYTE, type MemoryBudget, type MemoryLease } from "./memory-budget";

const MAX_BODY_BYTES = 32 * MEGABYTE;
/** Pages of a buffer that have not been written take no memory, so a large factor saves copies at no cost. */
const GROWTH_FACTOR = 16;
/** A larger buffer is given `MAX_BODY_BYTES`, the size from which glibc always returns freed memory to the system. */
const MAX_EXACT_BUFFER_BYTES = 8 * MEGABYTE;

const DECODERS = new Map<string, (bytes: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>>([
  ["gzip", promisify(zlib.gunzip)],
  ["deflate", promisify(zlib.inflate)],
  ["br", promisify(zlib.brotliDecompress)],
]);

const createTooLargeError = (): PurserError =>
  new PurserError("too_large", `body: is larger than ${MAX_BODY_BYTES / MEGABYTE} MB`);

/** The body of one request, and the memory that it takes until `release`. */
export class RequestBody {
  /** The body as it arrived, if that was compressed. */
  compressed?: { bytes: Buffer; encoding: string };
  private document?: JsonNode;
  private readonly lease: MemoryLease;

  constructor(
    private readonly memoryBudget: MemoryBudget,
    private readonly parseScheduler: FairScheduler,
    private readonly agent: string,
  ) {
    this.lease = createMemoryLease(agent, "request");
  }

  get json(): JsonNode {
    assert(this.document, "The request body has not been read, or has been released.");
    return this.document;
  }

  /** Rejects unless the body is a JSON object within the limits. */
  async read(request: IncomingMessage): Promise<void> {
    const { memoryBudget, lease } = this;
    const encoding = request.headers["content-encoding"]?.toLowerCase() ?? "identity";
    if (encoding !== "identity" && !DECODERS.has(encoding))
      throw new PurserError("bad_request", "content-encoding: must be gzip, deflate or br, or be left out");

    let bytes = await this.receiveBytes(request);
    if (encoding !== "identity") {
      this.compressed = { bytes, encoding };
      bytes = await this.decodeBytes(bytes, encoding);
    }
    const reservedBytes = getMaxIndexBytes(bytes.length);
    await memoryBudget.acquire(lease, reservedBytes);
    this.document = await JsonNode.parseObject(bytes, (step) => this.parseScheduler.run(this.agent, step));
    memoryBudget.charge(lease, this.document.indexBytes - reservedBytes);
  }

  /** A response can take minutes, so the body is freed as soon as it cannot be sent again. */
  release(): void {
    this.document = this.compressed = undefined;
    this.memoryBudget.release(this.lease);
  }

  /** Copies chunks into one buffer as they arrive, since a client can make them arbitrarily small and many. */
  private receiveBytes(request: IncomingMessage): Promise<Buffer> {
    const { memoryBudget, lease } = this;
    const contentLength = request.headers["content-length"];
    const maxBytes = Number(contentLength ?? MAX_BODY_BYTES);
    if (maxBytes > MAX_BODY_BYTES) throw createTooLargeError();

    return new Promise((resolve, reject) => {
      let buffer = Buffer.alloc(0);
      let length = 0;
      // The request outlives its body, so no listener that references the buffer stays attached.
      const detach = (): void => void request.off("data", onData).off("end", onEnd).off("close", onClose);
      const fail = (error: unknown): void => {
        detach();
        // The rest is read and discarded, so that the client goes on to read the error response.
        request.resume();
        reject(error);
      };
      const onEnd = (): void => {
        detach();
        resolve(buffer.subarray(0, length));
      };
      const onClose = (): void => {
        const expected = contentLength === undefined ? "" : ` of ${contentLength}`;
        fail(new PurserError("bad_request", `body: connection closed after ${length}${expected} bytes`));
      };
      const onData = (chunk: Buffer): void => {
        const newLength = length + chunk.length;
        if (newLength > maxBytes) return fail(createTooLargeError());
        if (newLength > buffer.length) {
          const previous = buffer;
          const capacity = Math.min(maxBytes, GROWTH_FACTOR * newLength);
          buffer = Buffer.allocUnsafe(capacity > MAX_EXACT_BUFFER_BYTES ? MAX_BODY_BYTES : capacity);
          previous.copy(buffer, 0, 0, length);
        }
        length += chunk.copy(buffer, length);
        memoryBudget.charge(lease, chunk.length);
        const memoryWait = length < maxBytes && memoryBudget.acquire(lease, 0);
        if (!memoryWait) return;
        request.pause();
        memoryWait.then(() => request.resume(), fail);
      };
      request.on("data", onData).on("end", onEnd).on("close", onClose);
    });
  }

  /** The decoded size is unknown in advance, so the largest possible one is reserved. */
  private async decodeBytes(bytes: Buffer, encoding: string): Promise<Buffer> {
    await this.memoryBudget.acquire(this.lease, MAX_BODY_BYTES);
    const decoded = await DECODERS.get(encoding)!(bytes, { maxOutputLength: MAX_BODY_BYTES }).catch(
      ({ code }: NodeJS.ErrnoException) => {
        if (code === "ERR_BUFFER_TOO_LARGE") throw createTooLargeError();
        throw new PurserError("bad_request", `body: is not valid ${encoding}`);
      },
    );
    this.memoryBudget.charge(this.lease, decoded.length - MAX_BODY_BYTES);
    return decoded;
  }
}
