import type { Usage } from "../../domain/pricing/usage";
import { asObject, type JsonObject } from "../../lib/json/json-value";
import { UsageMeter } from "./usage-meter";

const METERED_CONTENT_TYPE = /json|^text\/event-stream/i;

/** Meters a call whose profile has `usageBounds`. */
export abstract class MediaMeter extends UsageMeter {
  read(document: JsonObject): void {
    const usage = asObject(document.usage);
    this.recordStatedCost(usage);
    if (document.error ?? document.type === "error") this.recordError(document.error ?? document);
    else this.readResult(document, usage);
  }

  /** Reads a whole response or one event that is not an error. */
  protected abstract readResult(document: JsonObject, usage: JsonObject): void;

  /** Records the end of the result. `usages` has what it reported under each way of billing, the most precise first. */
  protected recordResult(usages: (Usage | undefined)[]): void {
    this.reportedUsages = usages.filter((usage) => usage !== undefined);
    this.usage = this.reportedUsages[0] ?? {};
    this.hasFinalUsage = this.reportedUsages.length > 0;
    this.hasMediaOutput = this.isComplete = true;
  }
}

/** For an API whose result can be audio or plain text. */
export abstract class AudioMeter extends MediaMeter {
  override readHeader(name: string, value: string): void {
    super.readHeader(name, value);
    if (name === "content-type") this.hasRawBody = !METERED_CONTENT_TYPE.test(value);
  }
}
