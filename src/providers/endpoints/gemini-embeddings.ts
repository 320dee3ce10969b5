import { addUsage, splitTotals, type Usage } from "../../domain/pricing/usage";
import type { JsonEdits } from "../../lib/json/json-edits";
import { createBadFieldError, type JsonNode } from "../../lib/json/json-node";
import { asObject, type JsonObject } from "../../lib/json/json-value";
import { createNameSet, type Endpoint } from "./endpoint";
import { readContent, readRouteModel, removeModelPrefix } from "./gemini-generate";
import { countModalityTokens } from "./gemini-meter";
import { MediaMeter } from "./media-meter";
import type { ProfileBuilder } from "./profile-builder";
import { asCount } from "./usage-meter";

const EMBED_ROUTE = /^\/models\/([^/:]+):(?:embedContent|batchEmbedContents)$/;

class EmbedMeter extends MediaMeter {
  protected readResult({ embedding, embeddings, usageMetadata }: JsonObject): void {
    if (!embedding && !embeddings) return;
    const { promptTokenCount, promptTokenDetails } = asObject(usageMetadata);
    const usage = splitTotals(asCount(promptTokenCount), 0, {
      audioInput: countModalityTokens("audio", promptTokenDetails),
      imageInput: countModalityTokens("image", promptTokenDetails),
    });
    this.recordResult([asCount(promptTokenCount) > 0 ? usage : undefined]);
  }
}

/** Each entry of a batch names a model too. */
function readBatchEntry(builder: ProfileBuilder, entry: JsonNode): void {
  const { modelId } = builder.profile;
  const model = entry.get("model");
  if (model && removeModelPrefix(model.text) !== modelId)
    throw createBadFieldError("requests.model", `must name the same model as the path, which has "${modelId}"`);
  readContent(builder, entry.get("content"));
}

export function setBatchModel(edits: JsonEdits, modelId: string): void {
  for (const entry of edits.body.getObjects("requests"))
    if (entry.get("model")) edits.set(["model"], `models/${removeModelPrefix(modelId)}`, entry);
}

export const geminiEmbeddings: Endpoint = {
  routePattern: EMBED_ROUTE,
  knownFields: createNameSet(`
    model content requests title taskType task_type outputDimensionality output_dimensionality
  `),

  readRequest(builder, body, route) {
    readRouteModel(builder, EMBED_ROUTE.exec(route)![1]!);
    readContent(builder, body.get("content"));
    builder.visitObjects(body, "requests", readBatchEntry);
  },

  /** Media costs several times as much as text, so it is held in a unit that needs its own rate. */
  finishProfile(profile) {
    const { textBytes, mediaTokens, hasAudioInput, externalContent } = profile;
    const mediaUsage: Usage = { [hasAudioInput ? "audioInput" : "imageInput"]: mediaTokens };
    profile.usageBounds = [{ usage: addUsage({ input: textBytes }, mediaUsage), isExact: false }];
    if (externalContent !== undefined)
      profile.unboundedCause = `It embeds ${externalContent}. Only text, inline images and inline audio have a bound.`;
  },

  createMeter: (context) => new EmbedMeter(context),
};
