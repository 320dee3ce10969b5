import { asObject, asObjects, tryParseJson } from "../../lib/json/json-value";
import type { UsageMeter } from "../../providers/endpoints/usage-meter";
import { JsonCompactor } from "./json-compactor";
import { concatBuffers, EMPTY_BUFFER, MAX_BUFFERED_BYTES, type ResponseReader } from "./response-reader";

/** Reads a response that is one JSON object, or a list of objects, as Gemini streams without `alt=sse`. */
export class JsonReader implements ResponseReader {
  private readonly chunks: Buffer[] = [];
  private byteCount = 0;
  private compactor?: JsonCompactor;

  constructor(private readonly meter: Pick<UsageMeter, "read">) {}

  get bufferedBytes(): number {
    return this.compactor?.bufferedBytes ?? this.byteCount;
  }

  push(chunk: Buffer): Buffer {
    this.chunks.push(chunk);
    this.byteCount += chunk.length;
    if (this.byteCount > MAX_BUFFERED_BYTES) this.compactChunks();
    return chunk;
  }

  end(): Buffer {
    const value = this.compactor ? undefined : tryParseJson(concatBuffers(this.chunks).toString());
    // The compactor also recovers the complete objects of a list that was cut.
    if (value === undefined) this.compactChunks();
    else for (const document of Array.isArray(value) ? asObjects(value) : [asObject(value)]) this.meter.read(document);
    return EMPTY_BUFFER;
  }

  private compactChunks(): void {
    this.compactor ??= new JsonCompactor((document) => this.meter.read(document));
    for (const chunk of this.chunks.splice(0)) this.compactor.push(chunk);
  }
}
