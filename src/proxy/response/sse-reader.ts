import { EventReader, type StreamMeter } from "./event-reader";
import { JsonCompactor } from "./json-compactor";
import { concatBuffers, EMPTY_BUFFER, MAX_BUFFERED_BYTES, type ResponseReader } from "./response-reader";

const LF = 0x0a;
const CR = 0x0d;

/** Reads server-sent events as bytes, so that it can remove one event and forward the others unchanged. */
export class SseReader implements ResponseReader {
  /** The start of an event that earlier chunks left unfinished. */
  private pendingPieces: Buffer[] = [];
  private pendingBytes = 0;
  /** Reads the unfinished event once it is too large to buffer. */
  private compactor?: JsonCompactor;
  /** Whether the last chunk ended within a line that is not blank. */
  private isWithinLine = false;
  private readonly eventReader: EventReader;

  /** With `hidesUsage`, an event is forwarded only once it is complete, since it may be the one to remove. */
  constructor(
    private readonly meter: StreamMeter,
    private readonly hidesUsage: boolean,
  ) {
    this.eventReader = new EventReader(meter);
  }

  get bufferedBytes(): number {
    return this.compactor?.bufferedBytes ?? this.pendingBytes;
  }

  push(chunk: Buffer): Buffer {
    let eventStart = this.pendingBytes === 0 ? this.eventReader.skipDeltas(chunk, 0) : 0;
    if (eventStart === chunk.length) return chunk;
    const output: Buffer[] = [];
    let outputStart = 0;
    let lineStart = eventStart;
    for (let lineEnd; (lineEnd = chunk[lineStart] === LF ? lineStart : chunk.indexOf(LF, lineStart)) !== -1; ) {
      const isBlank =
        !this.isWithinLine && (lineEnd === lineStart || (lineEnd === lineStart + 1 && chunk[lineStart] === CR));
      this.isWithinLine = false;
      lineStart = lineEnd + 1;
      if (!isBlank) continue;

      const earlierPieces = this.pendingPieces;
      const isUsageOnly = this.finishEvent(chunk, eventStart, lineStart);
      if (isUsageOnly) {
        output.push(chunk.subarray(outputStart, eventStart));
        outputStart = lineStart;
      } else if (eventStart === 0) for (const piece of earlierPieces) output.push(piece);
      eventStart = lineStart = this.eventReader.skipDeltas(chunk, lineStart);
    }
    const lineBytes = chunk.length - lineStart;
    this.isWithinLine ||= lineBytes > 1 || (lineBytes === 1 && chunk[lineStart] !== CR);

    const unbufferedPieces = eventStart < chunk.length ? this.bufferPiece(chunk.subarray(eventStart)) : [];
    if (!this.hidesUsage) return chunk;
    return concatBuffers(output.concat(chunk.subarray(outputStart, eventStart), unbufferedPieces));
  }

  /** The last event counts even without its blank line. */
  end(): Buffer {
    const rest = concatBuffers(this.pendingPieces);
    const isUsageOnly = this.finishEvent(EMPTY_BUFFER, 0, 0);
    this.eventReader.flush();
    return this.hidesUsage && !isUsageOnly ? rest : EMPTY_BUFFER;
  }

  /** Returns the pieces that it no longer buffers. */
  private bufferPiece(piece: Buffer): Buffer[] {
    this.pendingPieces.push(piece);
    this.pendingBytes += piece.length;
    if (this.pendingBytes <= MAX_BUFFERED_BYTES) return [];
    this.eventReader.flush();
    this.compactor ??= new JsonCompactor((document) => this.meter.read(document));
    const pieces = this.pendingPieces.splice(0);
    for (const pendingPiece of pieces) this.compactor.push(pendingPiece);
    return pieces;
  }

  /** Returns whether the event has only usage. */
  private finishEvent(chunk: Buffer, start: number, end: number): boolean {
    if (this.pendingBytes === 0) return this.eventReader.readEvent(chunk.subarray(start, end));
    const { pendingPieces, compactor } = this;
    this.pendingPieces = [];
    this.pendingBytes = 0;
    this.compactor = undefined;
    compactor?.push(chunk.subarray(start, end));
    if (compactor) return false;
    const event = Buffer.concat([...pendingPieces, chunk.subarray(start, end)]);
    return this.eventReader.skipDeltas(event, 0) === 0 && this.eventReader.readEvent(event);
  }
}
