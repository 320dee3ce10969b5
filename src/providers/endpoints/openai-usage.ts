import { splitTotals, type Usage } from "../../domain/pricing/usage";
import { asObject, getValueAt, type JsonObject } from "../../lib/json/json-value";
import { CACHED_INPUT_PATHS } from "../usage-fields";
import { asCount, isCount } from "./usage-meter";

/** Some compatible servers count reasoning only in the total, or only in the details. */
function readOutputTokens(usage: JsonObject, inputTokens: number, details: JsonObject): number {
  const outputTokens = asCount(usage.completion_tokens ?? usage.output_tokens);
  if (isCount(usage.total_tokens))
    return inputTokens > 0 ? Math.max(outputTokens, usage.total_tokens - inputTokens) : outputTokens;
  const reasoningTokens = asCount(details.reasoning_tokens ?? usage.reasoning_tokens);
  return reasoningTokens > outputTokens ? outputTokens + reasoningTokens : outputTokens;
}

/** Converts a chat or Responses `usage` object, whose totals include its details. An invalid count is read as 0. */
export function convertOpenAiUsage(usage: JsonObject): Usage {
  const inputDetails = asObject(usage.prompt_tokens_details ?? usage.input_tokens_details);
  const outputDetails = asObject(usage.completion_tokens_details ?? usage.output_tokens_details);
  const inputTokens = asCount(usage.prompt_tokens ?? usage.input_tokens);
  let cachedInput = asCount(inputDetails.cached_tokens);
  for (const path of CACHED_INPUT_PATHS) cachedInput ||= asCount(getValueAt(usage, path));

  // The details can add up to more than their total, so the more expensive units come first.
  return splitTotals(inputTokens, readOutputTokens(usage, inputTokens, outputDetails), {
    audioInput: asCount(inputDetails.audio_tokens),
    cacheWrite: asCount(inputDetails.cache_write_tokens ?? inputDetails.cache_creation_input_tokens),
    cachedInput,
    audioOutput: asCount(outputDetails.audio_tokens),
    imageOutput: asCount(outputDetails.image_tokens),
  });
}

export function hasBothCounts(usage: JsonObject): boolean {
  return isCount(usage.prompt_tokens ?? usage.input_tokens) && isCount(usage.completion_tokens ?? usage.output_tokens);
}
