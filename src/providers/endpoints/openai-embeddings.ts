import type { JsonNode } from "../../lib/json/json-node";
import { asObject, type JsonObject } from "../../lib/json/json-value";
import { createNameSet, type Endpoint } from "./endpoint";
import { readContentPart } from "./openai-request";
import type { ProfileBuilder } from "./profile-builder";
import { countInputs } from "./request-fields";
import { asCount, UsageMeter } from "./usage-meter";

class EmbeddingsMeter extends UsageMeter {
  read(response: JsonObject): void {
    const usage = asObject(response.usage);
    this.recordIds(response);
    this.recordStatedCost(usage);
    this.recordUsage({ input: asCount(usage.prompt_tokens) || asCount(usage.total_tokens) });
    if (response.error) this.recordError(response.error);
    else if (response.data ?? response.usage) this.markComplete();
  }
}

function readMultimodalInput(builder: ProfileBuilder, input: JsonNode): void {
  builder.visitObjects(input, "content", readContentPart);
}

export const openAiEmbeddings: Endpoint = {
  routePattern: /^\/embeddings$/,
  knownFields: createNameSet("model input encoding_format dimensions user"),

  readRequest(builder, body) {
    const { profile } = builder;
    profile.preambleTokens = 0;
    profile.inputCount = countInputs(body.getItems("input"));
    profile.choiceCount = 0;
    builder.visitObjects(body, "input", readMultimodalInput);
  },

  createMeter: (context) => new EmbeddingsMeter(context),
};
