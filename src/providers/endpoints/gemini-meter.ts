import { splitTotals } from "../../domain/pricing/usage";
import { asObject, asObjects, countStringBytes, type JsonObject } from "../../lib/json/json-value";
import { asCount, type DeltaFields, UsageMeter } from "./usage-meter";

// Google's APIs give each enum by name or by number.
const MODALITY_VALUES: Record<"image" | "audio", unknown[]> = { image: ["IMAGE", 2], audio: ["AUDIO", 4] };
/** These models bill one search for each grounded prompt. Later ones bill each query. */
const PER_PROMPT_SEARCH_MODELS = /^(models\/)?gemini-[12]\b/;
const DELTA_FIELDS: DeltaFields = {
  content: ["text"],
  variable: ["candidatesTokenCount", "thoughtsTokenCount", "totalTokenCount", "tokenCount"],
};

export function countModalityTokens(modality: keyof typeof MODALITY_VALUES, details: unknown): number {
  return asObjects(details)
    .filter((detail) => MODALITY_VALUES[modality].includes(detail.modality))
    .reduce((sum, detail) => sum + asCount(detail.tokenCount), 0);
}

export class GenerateMeter extends UsageMeter {
  private finishedChoiceCount = 0;

  override readHeader(name: string, value: string): void {
    if (name === "x-gemini-service-tier") this.recordTier("service", value);
  }

  read(chunk: JsonObject): void {
    const { profile, modelId } = this.context;
    let queryCount = 0;
    for (const { content, finishReason, groundingMetadata } of asObjects(chunk.candidates)) {
      for (const { text, functionCall, inlineData } of asObjects(asObject(content).parts)) {
        this.contentBytes += countStringBytes(text ?? functionCall);
        if (inlineData) this.hasMediaOutput = true;
      }
      const { webSearchQueries, imageSearchQueries } = asObject(groundingMetadata);
      queryCount += asObjects(webSearchQueries).length + asObjects(imageSearchQueries).length;
      if (finishReason) this.finishedChoiceCount++;
      if (finishReason === "MAX_TOKENS") this.wasTruncated = true;
    }
    if (queryCount > this.searchCount) this.searchCount = PER_PROMPT_SEARCH_MODELS.test(modelId) ? 1 : queryCount;
    if (asObject(chunk.promptFeedback).blockReason) this.finishedChoiceCount = profile.choiceCount;
    if (chunk.error) this.recordError(chunk.error);
    if (chunk.usageMetadata) this.readUsage(asObject(chunk.usageMetadata));

    // A stream has no terminator, and its counts are provisional until every candidate has finished.
    const isWholeResponse = !profile.isStream && Boolean(chunk.candidates ?? chunk.usageMetadata);
    if (isWholeResponse || this.finishedChoiceCount >= profile.choiceCount) this.markComplete();
  }

  override getDeltaFields({ candidates }: JsonObject): DeltaFields | undefined {
    return asObjects(candidates).some(({ finishReason }) => finishReason) ? undefined : DELTA_FIELDS;
  }

  private readUsage(usage: JsonObject): void {
    const cachedAudioInput = countModalityTokens("audio", usage.cacheTokensDetails);
    const inputTokens = asCount(usage.promptTokenCount) + asCount(usage.toolUsePromptTokenCount);
    const outputTokens = asCount(usage.candidatesTokenCount) + asCount(usage.thoughtsTokenCount);
    this.recordTier("service", usage.serviceTier);
    this.recordUsage(
      splitTotals(inputTokens, outputTokens, {
        audioInput: countModalityTokens("audio", usage.promptTokensDetails) - cachedAudioInput,
        cachedAudioInput,
        cachedInput: asCount(usage.cachedContentTokenCount) - cachedAudioInput,
        audioOutput: countModalityTokens("audio", usage.candidatesTokensDetails),
        imageOutput: countModalityTokens("image", usage.candidatesTokensDetails),
      }),
    );
  }
}
