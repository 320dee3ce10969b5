import { createCipheriv, hash, randomBytes } from "node:crypto";
import { type CallSubtotal, EMPTY_SUBTOTAL } from "./call-subtotals-repository";

/** The successful calls of one request that an agent has sent more than once. */
export interface RequestRun {
  /** The length of the longest chain of calls in which each began after the previous one had succeeded. */
  depth: number;
  /** Whether two of its calls were open at the same time. */
  hasParallelCalls: boolean;
  firstCallId: number | undefined;
  /** The monotonic time of the last start or success of a call. */
  lastActiveAt: number;
  /** The total time from each success to the start of the next call. */
  idleMs: number;
  /** The calls that have not been stored as repeats, since the run is not known to be a loop. */
  unsavedCalls: CallSubtotal;
  state: "suspected" | "confirming" | "loop";
}

const LENGTH_SLOT_COUNT = 1024;
const MAX_RUN_COUNT = 256;

// GMAC is several times faster than an HMAC. Its nonce can be constant, because no digest leaves this process.
const HASH_KEY = randomBytes(16);
const HASH_NONCE = Buffer.alloc(12);
/** Up to this size, creating a cipher costs more than it saves. */
const MAX_SHA_BYTES = 8 * 1024;

function hashRequest(route: string, body: Buffer): string {
  if (body.length <= MAX_SHA_BYTES)
    return hash("sha256", Buffer.concat([HASH_KEY, Buffer.from(route), body]), "base64");
  const cipher = createCipheriv("aes-128-gcm", HASH_KEY, HASH_NONCE).setAAD(Buffer.from(route)).setAAD(body);
  cipher.final();
  return cipher.getAuthTag().toString("latin1");
}

/** One agent's recent requests, by a keyed hash. It has a fixed maximum size, and is never written anywhere. */
export class RequestHistory {
  /** A direct-mapped cache of body lengths. */
  private readonly bodyLengths = new Uint32Array(LENGTH_SLOT_COUNT);
  /** Least recently used first. */
  private readonly runsByHash = new Map<string, RequestRun>();

  /** Returns undefined, without hashing `body`, unless a recent request had the same length. */
  findOrCreateRun(route: string, body: Buffer, now: number, maxIdleMs: number): RequestRun | undefined {
    const { bodyLengths, runsByHash } = this;
    const slot = body.length % LENGTH_SLOT_COUNT;
    if (bodyLengths[slot] !== body.length) {
      bodyLengths[slot] = body.length;
      return undefined;
    }

    const hash = hashRequest(route, body);
    let run = runsByHash.get(hash);
    if (!run || now - run.lastActiveAt > maxIdleMs) {
      run = {
        depth: 0,
        hasParallelCalls: false,
        firstCallId: undefined,
        lastActiveAt: now,
        idleMs: 0,
        unsavedCalls: EMPTY_SUBTOTAL,
        state: "suspected",
      };
    }
    runsByHash.delete(hash);
    runsByHash.set(hash, run);
    if (runsByHash.size > MAX_RUN_COUNT) runsByHash.delete(runsByHash.keys().next().value as string);
    return run;
  }
}
