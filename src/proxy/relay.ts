import type { ServerResponse } from "node:http";
import { type Dispatcher, util } from "undici";
import { type Cancel, type Clock, HOUR_MS, SECOND_MS } from "../lib/clock";
import type { UsageMeter } from "../providers/endpoints/usage-meter";
import { isReturnedHeader } from "./headers";
import { abortResponse, endResponseInBatch } from "./response/end-response";
import { JsonReader } from "./response/json-reader";
import { KeyMask } from "./response/key-mask";
import { EMPTY_BUFFER, type ResponseReader } from "./response/response-reader";
import { SseReader } from "./response/sse-reader";

export interface RelayOptions {
  response: ServerResponse;
  clock: Clock;
  idleTimeoutMs: number;
  key: Buffer | undefined;
  /** Undefined for a free endpoint. */
  meter: UsageMeter | undefined;
  hidesUsage: boolean;
  /** Added to the response, as alternating names and values. */
  addedHeaders: readonly string[];
  /** Whether the headers wait for the first byte of the body, so that a failure before it can still fail over. */
  defersHeaders: boolean;
  /** Set if the request may be sent again. A response whose status it accepts is captured instead of forwarded. */
  shouldCapture: ((status: number) => boolean) | undefined;
  /** A longer captured response is truncated. */
  maxCapturedBytes: number;
  /** Checked when the connection is ready, because a freeze may have begun since the call was admitted. */
  isFrozen: (() => boolean) | undefined;
  /** The request's body will not be needed again. It may be called more than once. */
  onBodyReleasable(): void;
  /** A chunk has been read. If it returns a promise, reading pauses until that resolves. */
  onProgress(bufferedBytes: number): Promise<void> | undefined;
  /** A programming error in reading the response. The call is aborted. */
  onUnexpectedError(error: unknown): void;
}

export interface CapturedResponse {
  status: number;
  headers: string[];
  body: Buffer;
}

export interface RelayResult {
  /** Undefined if no response arrived. */
  httpStatus: number | undefined;
  /** Whether the provider may have billed: it received the whole request, and answered with no error status. */
  isBillable: boolean;
  isKeyRejected: boolean;
  /** Why there was no complete response, as the end of a sentence about the door. */
  failure: string | undefined;
  /** Whether Purser ended the call for a reason that is not the provider's fault. */
  wasCancelled: boolean;
  capturedResponse: CapturedResponse | undefined;
  durationMs: number;
}

export const FROZEN_FAILURE = "was not called, because spending is frozen";

/** Each chunk resets the idle timeout, so without this limit a slow stream would never settle. */
const MAX_CALL_DURATION_MS = 2 * HOUR_MS;
// A shorter key is a placeholder, which may be a word of a normal response.
const MIN_KEY_LENGTH_IN_ERRORS = 8;
const MIN_KEY_LENGTH_IN_RESPONSES = 16;
// Gemini and xAI reject a wrong key with status 400.
const WRONG_KEY_PATTERN = /API_KEY_INVALID|API key (?:not valid|expired)|(?:incorrect|invalid) API key/i;

/** Forwards one response from a provider to its client, and reads it to its end even if the client disconnects. */
export class Relay implements Dispatcher.DispatchHandlers {
  readonly result: Promise<RelayResult>;
  private resolveResult!: (result: RelayResult) => void;
  private hasEnded = false;
  private abortRequest?: (error: Error) => void;
  private isRequestSent = false;
  private status?: number;
  /** The response's headers, until they have been written. */
  private pendingHeaders?: string[];
  private capturedChunks?: Buffer[];
  private receivedBytes = 0;
  private contentLength = Infinity;
  private reader?: ResponseReader;
  private keyMask?: KeyMask;
  private resumeReading?: () => void;
  private isKeyRejected = false;
  private isWaitingForClient = false;
  private isWaitingForMemory = false;
  private readonly startedAt: number;
  private lastActivityAt: number;
  private cancelTimer: Cancel;

  constructor(private readonly options: RelayOptions) {
    const { clock, idleTimeoutMs } = options;
    this.result = new Promise((resolve) => (this.resolveResult = resolve));
    this.startedAt = this.lastActivityAt = clock.monotonicNow();
    this.cancelTimer = clock.setTimer(idleTimeoutMs, () => this.checkTimeouts());
  }

  /** Called just before the request is written to an open connection. */
  onConnect(abort: (error: Error) => void): void {
    if (this.options.isFrozen?.()) this.cancel(FROZEN_FAILURE);
    if (this.hasEnded) abort(new Error("The call was cancelled before it connected."));
    else this.abortRequest = abort;
  }

  onRequestSent(): void {
    this.isRequestSent = true;
    if (!this.options.shouldCapture) this.options.onBodyReleasable();
  }

  onHeaders(status: number, rawHeaders: Buffer[], resume: () => void): boolean {
    if (status < 200) return true;
    const { response, meter, key, clock, shouldCapture } = this.options;
    this.status = status;
    this.isKeyRejected = status === 401;
    this.resumeReading = resume;
    this.lastActivityAt = clock.monotonicNow();
    // A client would follow a redirect by itself, and bypass the caps.
    if (status >= 300 && status < 400 && status !== 304) {
      this.terminate(`answered with a redirect (${status}), which Purser does not follow. Check its baseUrl`);
      return true;
    }

    const isSuccess = status < 300;
    const minKeyLength = isSuccess ? MIN_KEY_LENGTH_IN_RESPONSES : MIN_KEY_LENGTH_IN_ERRORS;
    const secret = key && key.length >= minKeyLength ? key : undefined;
    const { headers, isStream } = this.filterHeaders(rawHeaders, secret);
    const hidesUsage = this.options.hidesUsage && isStream && isSuccess;
    if (meter && isSuccess && !meter.hasRawBody)
      this.reader = isStream ? new SseReader(meter, hidesUsage) : new JsonReader(meter);
    if (secret) this.keyMask = new KeyMask(secret);
    if (shouldCapture?.(status)) this.capturedChunks = [];
    else if (this.contentLength !== Infinity && !hidesUsage) headers.push("content-length", String(this.contentLength));
    this.pendingHeaders = headers;
    if (this.capturedChunks || this.options.defersHeaders) return true;

    this.writeHead();
    if (isStream) response.flushHeaders();
    return true;
  }

  onData(chunk: Buffer): boolean {
    if (this.hasEnded) return true;
    this.lastActivityAt = this.options.clock.monotonicNow();
    this.receivedBytes += chunk.length;
    if (this.status === 400) this.isKeyRejected ||= WRONG_KEY_PATTERN.test(chunk.toString("latin1"));
    try {
      const forwarded = this.reader?.push(chunk) ?? chunk;
      const isClientReady = this.writeChunk(this.keyMask?.push(forwarded) ?? forwarded);
      const memoryWait = this.options.onProgress(this.getBufferedBytes());
      // If it were paused on its last byte, a response would look cut when the provider closed the idle connection.
      if ((isClientReady && !memoryWait) || this.receivedBytes === this.contentLength || this.hasEnded) return true;
      this.pause(isClientReady, memoryWait);
      return false;
    } catch (error) {
      this.options.onUnexpectedError(error);
      this.cancel("sent a response that Purser could not read");
      return true;
    }
  }

  onComplete(): void {
    this.end(undefined);
  }

  onError(error: NodeJS.ErrnoException): void {
    const problem = this.abortRequest ? "dropped the connection" : "could not be reached";
    this.end(`${problem} (${error.code ?? error.name})`);
  }

  /** Aborts the call for a reason of Purser's own. */
  cancel(failure: string): void {
    this.terminate(failure, { wasCancelled: true });
  }

  private terminate(failure: string, { wasCancelled = false } = {}): void {
    if (this.hasEnded) return;
    this.end(failure, wasCancelled);
    this.abortRequest?.(new Error(failure));
  }

  private filterHeaders(rawHeaders: Buffer[], secret: Buffer | undefined): { headers: string[]; isStream: boolean } {
    const headers = this.options.addedHeaders.slice();
    let isStream = false;
    for (let index = 0; index < rawHeaders.length; index += 2) {
      const name = util.headerNameToString(rawHeaders[index]!);
      const rawValue = rawHeaders[index + 1]!;
      if (!isReturnedHeader(name) || (secret && rawValue.length >= secret.length && rawValue.includes(secret)))
        continue;
      const value = rawValue.toString("latin1");
      if (name === "content-length") this.contentLength = Number(value);
      else headers.push(name, value);
      if (name === "content-type") isStream = value.toLowerCase().startsWith("text/event-stream");
      this.options.meter?.readHeader(name, value);
    }
    return { headers, isStream };
  }

  private writeHead(): void {
    if (!this.pendingHeaders) return;
    this.options.response.writeHead(this.status!, this.pendingHeaders);
    this.pendingHeaders = undefined;
    this.options.onBodyReleasable();
  }

  /** Returns false if the client must first read what was written. */
  private writeChunk(chunk: Buffer): boolean {
    const { response } = this.options;
    if (chunk.length === 0 || response.destroyed) return true;
    if (this.capturedChunks) {
      if (this.receivedBytes <= this.options.maxCapturedBytes) this.capturedChunks.push(chunk);
      return true;
    }
    this.writeHead();
    return response.write(chunk);
  }

  private getBufferedBytes(): number {
    const capturedBytes = this.capturedChunks ? Math.min(this.receivedBytes, this.options.maxCapturedBytes) : 0;
    return (this.reader?.bufferedBytes ?? capturedBytes) + this.options.response.writableLength;
  }

  private pause(isClientReady: boolean, memoryWait: Promise<void> | undefined): void {
    this.isWaitingForClient = !isClientReady;
    this.isWaitingForMemory = memoryWait !== undefined;
    if (!isClientReady) this.options.response.on("drain", this.handleDrain).on("close", this.handleDrain);
    void memoryWait?.then(() => {
      this.isWaitingForMemory = false;
      this.resumeIfReady();
    });
  }

  private readonly handleDrain = (): void => {
    this.options.response.off("drain", this.handleDrain).off("close", this.handleDrain);
    this.isWaitingForClient = false;
    this.resumeIfReady();
  };

  private resumeIfReady(): void {
    this.lastActivityAt = this.options.clock.monotonicNow();
    if (!this.hasEnded && !this.isWaitingForClient && !this.isWaitingForMemory) this.resumeReading!();
  }

  private checkTimeouts(): void {
    const { clock, idleTimeoutMs, response } = this.options;
    const now = clock.monotonicNow();
    const deadline = this.startedAt + Math.max(MAX_CALL_DURATION_MS, idleTimeoutMs);
    if (now >= deadline) return this.terminate("did not finish its response within the maximum duration of a call");
    if (now - this.lastActivityAt >= idleTimeoutMs) {
      if (!this.isWaitingForClient && !this.isWaitingForMemory)
        return this.terminate(`was silent for ${idleTimeoutMs / SECOND_MS} s`);
      // The client has stopped reading. Without it, the response can be read to its end.
      if (this.isWaitingForClient) response.destroy();
      this.lastActivityAt = now;
    }
    const nextCheckAt = Math.min(this.lastActivityAt + idleTimeoutMs, deadline);
    this.cancelTimer = clock.setTimer(nextCheckAt - now, () => this.checkTimeouts());
  }

  private flushReader(): Buffer {
    try {
      return this.reader?.end() ?? EMPTY_BUFFER;
    } catch (error) {
      this.options.onUnexpectedError(error);
      return EMPTY_BUFFER;
    }
  }

  private end(failure: string | undefined, wasCancelled = false): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.cancelTimer();
    const { response, clock } = this.options;
    const { status, capturedChunks, keyMask } = this;
    const rest = this.flushReader();
    // A fragment is not worth losing the chance to fail over.
    if (failure === undefined || response.headersSent)
      for (const chunk of keyMask ? [keyMask.push(rest), keyMask.end()] : [rest]) this.writeChunk(chunk);
    if (failure === undefined && !capturedChunks) this.writeHead();
    if (response.headersSent && !response.destroyed) {
      if (failure === undefined) endResponseInBatch(response);
      else abortResponse(response);
    }

    const isCaptured = capturedChunks !== undefined && failure === undefined;
    this.resolveResult({
      httpStatus: status,
      isBillable: status === undefined ? this.isRequestSent : status < 300,
      isKeyRejected: this.isKeyRejected,
      failure,
      wasCancelled,
      capturedResponse: isCaptured
        ? { status: status!, headers: this.pendingHeaders!, body: Buffer.concat(capturedChunks) }
        : undefined,
      durationMs: Math.round(clock.monotonicNow() - this.startedAt),
    });
  }
}
