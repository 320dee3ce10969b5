import { asObject, asObjects, countStringBytes, type JsonObject } from "../../lib/json/json-value";
import { convertOpenAiUsage, hasBothCounts } from "./openai-usage";
import { type DeltaFields, UsageMeter } from "./usage-meter";

const UNCOUNTABLE_ITEM_TYPES: unknown[] = ["file_search_call", "code_interpreter_call", "image_generation_call"];
const DELTA_FIELDS: DeltaFields = { content: ["delta"], variable: ["sequence_number", "obfuscation"] };

function countItemBytes({ content, summary, arguments: toolArguments, input }: JsonObject): number {
  const texts = [...asObjects(content), ...asObjects(summary)].map(({ text, refusal }) => text ?? refusal);
  return countStringBytes(texts) + countStringBytes(toolArguments ?? input);
}

const isSearch = ({ type }: JsonObject): boolean => type === "web_search_call";

export class ResponsesMeter extends UsageMeter {
  read(event: JsonObject): void {
    const { type } = event;
    if (typeof type !== "string") return this.readResponse(event);
    if (type.endsWith(".delta")) this.contentBytes += countStringBytes(event.delta);
    else if (type === "response.output_item.done") this.readItems([asObject(event.item)], this.searchCount);
    else if (event.response) this.readResponse(asObject(event.response));
    if (type === "error") this.recordError(event.error ?? event);
    else if (type === "response.failed") this.hasFailed = true;
    else if (type === "response.completed" || type === "response.incomplete") this.markComplete();
  }

  override getDeltaFields({ type }: JsonObject): DeltaFields | undefined {
    return typeof type === "string" && type.endsWith(".delta") ? DELTA_FIELDS : undefined;
  }

  private readResponse(response: JsonObject): void {
    const { status, usage, error } = response;
    const items = asObjects(response.output);
    this.recordIds(response);
    this.recordTier("service", response.service_tier);
    if (this.context.profile.isStored) this.recordStoredId(response.id, "history");
    this.recordStoredId(asObject(response.conversation).id, "conversation");
    this.readItems(items, 0);
    // A stream repeats in its last event what its deltas contained.
    this.contentBytes = Math.max(
      this.contentBytes,
      items.reduce((sum, item) => sum + countItemBytes(item), 0),
    );
    if (error || status === "failed") this.recordError(error);
    if (asObject(response.incomplete_details).reason === "max_output_tokens") this.wasTruncated = true;
    if (status === "queued" || status === "in_progress") return;

    if (status === "completed" || status === "incomplete") this.markComplete();
    if (!usage) return;
    this.recordUsage(convertOpenAiUsage(asObject(usage)));
    this.recordStatedCost(asObject(usage));
    this.hasFinalUsage = hasBothCounts(asObject(usage));
  }

  private readItems(items: readonly JsonObject[], earlierSearchCount: number): void {
    this.searchCount = Math.max(this.searchCount, earlierSearchCount + items.filter(isSearch).length);
    this.ranUncountableTool ||= items.some(({ type }) => UNCOUNTABLE_ITEM_TYPES.includes(type));
    if (!this.context.profile.isStored) return;
    // The item of a provider-side tool includes its results, which were billed as input.
    const scope = this.context.profile.serverTool === undefined ? "output" : "history";
    for (const { id } of items) this.recordStoredId(id, scope);
  }
}
