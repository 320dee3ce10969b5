import type { Usage } from "../../domain/pricing/usage";
import { asObject, asObjects, asString, countStringBytes, type JsonObject } from "../../lib/json/json-value";
import { asCount, type ExtraPass, UsageMeter } from "./usage-meter";

/** Provider-side tools that are billed in tokens or searches, which usage reports. */
export const COUNTED_TOOL_PATTERN = /^(web_search|web_fetch|advisor|tool_search|mcp)/;

const SERVED_ITERATION_TYPES: unknown[] = ["message", "fallback_message"];
const EXTRA_ITERATION_TYPES: unknown[] = ["compaction", "advisor_message"];

export class MessagesMeter extends UsageMeter {
  private readonly reportedFields: Record<string, unknown> = {};

  read(event: JsonObject): void {
    switch (event.type) {
      case "content_block_delta": {
        const { text, thinking, partial_json } = asObject(event.delta);
        this.contentBytes += countStringBytes(text ?? thinking ?? partial_json);
        return;
      }
      case "content_block_start":
        return this.readBlock(asObject(event.content_block));
      case "message_start": {
        const message = asObject(event.message);
        this.readMessage(message);
        // Its output count is a placeholder.
        return this.readUsage({ ...asObject(message.usage), output_tokens: 0 });
      }
      case "message_delta":
        this.readUsage(asObject(event.usage));
        if (asObject(event.delta).stop_reason) this.readStopReason(asObject(event.delta));
        return;
      case "message_stop":
        return this.markComplete();
      case "error":
        return this.recordError(event.error);
      case "message":
      case undefined:
        if (event.error) return this.recordError(event.error);
        if (!event.content && !event.usage) return;
        this.readMessage(event);
        this.readUsage(asObject(event.usage));
        return this.readStopReason(event);
    }
  }

  private readStopReason({ stop_reason }: JsonObject): void {
    this.wasTruncated = stop_reason === "max_tokens";
    // A refusal before any output reports usage, but is billed as a failure.
    if (stop_reason === "refusal" && this.contentBytes === 0) this.hasFailed = true;
    this.markComplete();
  }

  private readMessage(message: JsonObject): void {
    this.recordIds(message);
    if (this.context.profile.isStored) this.recordStoredId(message.id, "history");
    for (const block of asObjects(message.content)) this.readBlock(block);
  }

  private readBlock({ type, name, text, thinking, input }: JsonObject): void {
    this.contentBytes += countStringBytes(text ?? thinking ?? input);
    if (type === "server_tool_use" && !COUNTED_TOOL_PATTERN.test(asString(name) ?? "")) this.ranUncountableTool = true;
  }

  /** Counts are cumulative, so each replaces the one before, unless it is null or zero. */
  private readUsage(update: JsonObject): void {
    const fields = this.reportedFields;
    for (const name in update) if (update[name] || !Object.hasOwn(fields, name)) fields[name] = update[name];
    this.usage = this.convertUsage(fields);
    this.searchCount = asCount(asObject(fields.server_tool_use).web_search_requests);
    this.recordTier("service", fields.service_tier);
    this.recordTier("speed", fields.speed);
    this.recordTier("region", fields.inference_geo);
    this.recordStatedCost(fields);
    if (fields.iterations) this.readIterations(asObjects(fields.iterations));
  }

  /** The totals cover only the iterations of the model that answered. A declined attempt is billed if it had output. */
  private readIterations(iterations: readonly JsonObject[]): void {
    const served = iterations.findLast(({ type }) => SERVED_ITERATION_TYPES.includes(type));
    const isFallback = served?.type === "fallback_message";
    if (isFallback) this.recordIds({ model: served.model });

    const passes: ExtraPass[] = [];
    for (const iteration of iterations) {
      const { type, model = served?.model } = iteration;
      const isAttempt = SERVED_ITERATION_TYPES.includes(type);
      const isDeclined = isAttempt && (model !== served?.model || (isFallback && type === "message"));
      if (isDeclined ? asCount(iteration.output_tokens) > 0 : EXTRA_ITERATION_TYPES.includes(type))
        passes.push({
          modelId: asString(iteration.model) ?? (isDeclined ? this.context.modelId : undefined),
          usage: this.convertUsage(iteration),
        });
      else if (!isAttempt) this.ranUncountableTool = true;
    }
    this.extraPasses = passes;
  }

  private convertUsage(usage: JsonObject): Usage {
    const split = asObject(usage.cache_creation);
    const shortWrites = asCount(split.ephemeral_5m_input_tokens);
    const longWrites = asCount(split.ephemeral_1h_input_tokens);
    const allWrites = Math.max(asCount(usage.cache_creation_input_tokens), shortWrites + longWrites);
    // A stream splits its writes only at the start. Later ones count as the most expensive kind that was requested.
    const cacheWrite1h = this.context.profile.cacheWrite === "1h" ? allWrites - shortWrites : longWrites;
    return {
      input: asCount(usage.input_tokens),
      output: asCount(usage.output_tokens),
      cachedInput: asCount(usage.cache_read_input_tokens),
      cacheWrite: allWrites - cacheWrite1h,
      cacheWrite1h,
    };
  }
}
