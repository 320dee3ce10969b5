import type { JsonNode } from "../../lib/json/json-node";
import { asObject, asObjects, countStringBytes, type JsonObject } from "../../lib/json/json-value";
import type { Provider } from "../registry";
import { USAGE_CONTAINERS } from "../usage-fields";
import { createNameSet, type Endpoint } from "./endpoint";
import { COMMON_FIELD_NAMES, readCommonFields, readContentPart } from "./openai-request";
import { convertOpenAiUsage, hasBothCounts } from "./openai-usage";
import type { ProfileBuilder } from "./profile-builder";
import { readChoiceCount, readKeyword, readOutputLimit } from "./request-fields";
import { type DeltaFields, UsageMeter } from "./usage-meter";

const LIMIT_FIELDS = ["max_completion_tokens", "max_tokens"] as const;
/** OpenAI's reasoning models reject `max_tokens`, also behind a gateway. */
const REJECTS_MAX_TOKENS_PATTERN = /(^|\/)(o\d|gpt-([5-9]|\d\d(?!-turbo)))/i;
// `obfuscation` and `p` are random padding. OpenRouter repeats the reasoning in `text`.
const DELTA_FIELDS: DeltaFields = {
  content: ["content", "reasoning", "reasoning_content", "arguments"],
  variable: ["obfuscation", "p", "text"],
};

export class ChatMeter extends UsageMeter {
  private finishedChoiceCount = 0;

  read(chunk: JsonObject): boolean {
    const choices = asObjects(chunk.choices);
    let { usage, error } = chunk;
    let hasDelta = false;
    for (const choice of choices) {
      this.readChoice(choice);
      hasDelta ||= choice.delta != null;
      usage ??= choice.usage;
    }
    for (const name of USAGE_CONTAINERS) {
      usage ??= asObject(chunk[name]).usage;
      error ??= asObject(chunk[name]).error;
    }
    if (error) this.recordError(error);
    // The first chunk identifies a generation that may be cut short. The chunk with the usage has the final model.
    if (usage || this.servedModelId === undefined) this.recordIds(chunk);
    this.recordTier("service", chunk.service_tier);
    this.isComplete ||=
      this.finishedChoiceCount >= this.context.profile.choiceCount || (choices.length > 0 && !hasDelta);
    if (!usage) return false;

    this.recordUsage(convertOpenAiUsage(asObject(usage)));
    this.recordStatedCost(asObject(usage));
    // Some servers put a running count in every chunk.
    this.hasFinalUsage = hasBothCounts(asObject(usage)) && (!hasDelta || this.hasFailed || this.isComplete);
    // A provider that states a cost sends its usage to every client.
    return choices.length === 0 && !this.hasFailed && this.statedCost === undefined;
  }

  override getDeltaFields({ choices }: JsonObject): DeltaFields | undefined {
    return asObjects(choices).some(({ finish_reason }) => finish_reason) ? undefined : DELTA_FIELDS;
  }

  private readChoice({ delta, message, finish_reason }: JsonObject): void {
    const { content, refusal, reasoning, reasoning_content, tool_calls, function_call, audio, images } = asObject(
      delta ?? message,
    );
    this.contentBytes += countStringBytes(content) + countStringBytes(refusal);
    this.contentBytes += countStringBytes(reasoning ?? reasoning_content) + countStringBytes(function_call);
    for (const toolCall of asObjects(tool_calls))
      this.contentBytes += countStringBytes(toolCall.function ?? toolCall.custom);
    if (audio || asObjects(images).length > 0) this.hasMediaOutput = true;
    if (finish_reason) this.finishedChoiceCount++;
    if (finish_reason === "error") this.hasFailed = true;
    if (finish_reason === "length") this.wasTruncated = true;
  }
}

function readTool(builder: ProfileBuilder, tool: JsonNode): void {
  builder.readCacheControl(tool);
  const type = readKeyword(tool.get("type")) ?? "function";
  if (type !== "function" && type !== "custom") builder.addServerTool(`the tool ${type}`, { isCountable: false });
}

function readMessage(builder: ProfileBuilder, message: JsonNode): void {
  builder.readCacheControl(message);
  builder.visitObjects(message, "content", readContentPart);
  if (!message.get("audio")) return;
  builder.profile.hasAudioInput = true;
  builder.addRemoteContent("earlier audio");
}

/** Servers differ on which of the two fields wins, so the higher limit counts. */
function readRequestedLimit(body: JsonNode): number | undefined {
  return Math.max(...LIMIT_FIELDS.map((name) => readOutputLimit(body, name) ?? 0)) || undefined;
}

/** Every compatible server obeys `max_tokens`, and only some obey `max_completion_tokens`. */
function getDefaultLimitField(provider: Provider, modelId: string): (typeof LIMIT_FIELDS)[number] {
  if (provider.outputLimitField) return provider.outputLimitField;
  // Azure's older API versions reject `max_completion_tokens`.
  const prefersMaxTokens = provider.isGeneric || provider.hasDeployments;
  return prefersMaxTokens && !REJECTS_MAX_TOKENS_PATTERN.test(modelId) ? "max_tokens" : "max_completion_tokens";
}

export const openAiChat: Endpoint = {
  routePattern: /^\/chat\/completions$/,
  knownFields: createNameSet(`${COMMON_FIELD_NAMES}
    messages max_tokens max_completion_tokens n best_of stop seed min_p frequency_penalty presence_penalty
    repetition_penalty logit_bias logprobs response_format functions function_call reasoning_effort verbosity audio
    prediction web_search_options usage
  `),

  readRequest(builder, body) {
    const { profile } = builder;
    readCommonFields(builder, body);
    profile.outputLimit = readRequestedLimit(body);
    profile.choiceCount = Math.max(readChoiceCount(body, "n"), readChoiceCount(body, "best_of"));
    profile.hasAudioOutput ||= body.get("audio") !== undefined;
    profile.requestsSearch = body.get("web_search_options") !== undefined;
    // Gemini's OpenAI-compatible API takes its own options there.
    if (body.get("extra_body")?.get("google")?.get("cached_content", "cachedContent"))
      builder.addRemoteContent("cached content");
    builder.visitObjects(body, "tools", readTool);
    builder.visitObjects(body, "messages", readMessage);
  },

  createMeter: (context) => new ChatMeter(context),

  applyOutputLimit(edits, loweredLimit, { provider, modelId }) {
    const { body } = edits;
    const requiredField = provider.outputLimitField;
    const lacksRequiredField = requiredField !== undefined && readOutputLimit(body, requiredField) === undefined;
    const limit = loweredLimit ?? (lacksRequiredField ? readRequestedLimit(body) : undefined);
    if (limit === undefined) return undefined;

    const fields = new Set(LIMIT_FIELDS.filter((name) => body.get(name)));
    if (fields.size === 0 || requiredField) fields.add(getDefaultLimitField(provider, modelId));
    for (const name of fields) edits.set([name], Math.min(limit, readOutputLimit(body, name) ?? limit));
    return limit;
  },

  requestStreamUsage(edits) {
    const { body } = edits;
    if (!body.get("stream")?.isSet || body.get("stream_options")?.get("include_usage")?.isSet) return false;
    edits.set(["stream_options", "include_usage"], true);
    return true;
  },
};
