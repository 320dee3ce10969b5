import { asObject, type JsonObject, tryParseJson } from "../../lib/json/json-value";
import type { UsageMeter } from "../../providers/endpoints/usage-meter";
import { createDataView, EventTemplate } from "./event-template";

export type StreamMeter = Pick<UsageMeter, "read" | "markComplete" | "getDeltaFields" | "contentBytes">;

function extractData(event: string): string | undefined {
  let data: string | undefined;
  for (let start = 0, end = 0; start < event.length; start = end + 1) {
    end = event.indexOf("\n", start);
    if (end === -1) end = event.length;
    if (!event.startsWith("data:", start)) continue;
    const line = event.slice(start + "data:".length, end);
    data = data === undefined ? line : `${data}\n${line}`;
  }
  return data?.trim();
}

/**
 * Passes complete server-sent events to a meter. Most are deltas that differ from the one before only in their text.
 * Of a run of those, it counts the text and parses only the last, which leaves the meter as if it had parsed them all.
 */
export class EventReader {
  private template?: EventTemplate;
  /** The deltas that have been parsed since an event last matched. */
  private missCount = 0;
  /** The last event that was skipped, until it has been parsed. */
  private skippedBytes?: Buffer;
  private skippedStart = 0;
  private skippedEnd = 0;

  constructor(private readonly meter: StreamMeter) {}

  /** Meters the run of deltas at `offset`, and returns its end. */
  skipDeltas(bytes: Buffer, offset: number): number {
    const { template } = this;
    if (!template || offset === bytes.length) return offset;
    const view = createDataView(bytes);
    let contentBytes = 0;
    let lastStart = -1;
    for (let end; (end = template.match(bytes, view, offset)) !== -1; offset = end) {
      contentBytes += template.contentBytes;
      lastStart = offset;
    }
    if (lastStart === -1) return offset;
    this.meter.contentBytes += contentBytes;
    this.missCount = 0;
    this.skippedBytes = bytes;
    this.skippedStart = lastStart;
    return (this.skippedEnd = offset);
  }

  /** Returns whether the event has only usage. */
  readEvent(event: Buffer): boolean {
    const { meter } = this;
    this.flush();
    const data = extractData(event.toString());
    if (data === "[DONE]") meter.markComplete();
    if (!data || data === "[DONE]") return false;

    const document = asObject(tryParseJson(data));
    const previousBytes = meter.contentBytes;
    const isUsageOnly = meter.read(document) === true;
    if (meter.contentBytes > previousBytes) this.updateTemplate(event, document, meter.contentBytes - previousBytes);
    return isUsageOnly;
  }

  /** Parses the last skipped event, whose text has already been counted. */
  flush(): void {
    const { meter, skippedBytes } = this;
    if (!skippedBytes) return;
    this.skippedBytes = undefined;
    const { contentBytes } = meter;
    meter.read(asObject(tryParseJson(extractData(skippedBytes.toString("utf8", this.skippedStart, this.skippedEnd))!)));
    meter.contentBytes = contentBytes;
  }

  /** In a stream whose deltas all differ, it tries at exponentially longer intervals. */
  private updateTemplate(event: Buffer, document: JsonObject, contentBytes: number): void {
    const fields = this.meter.getDeltaFields(document);
    if (fields && Number.isInteger(Math.log2(++this.missCount)))
      this.template = EventTemplate.create(event, fields, contentBytes);
  }
}
