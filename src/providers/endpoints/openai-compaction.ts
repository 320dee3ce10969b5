import { createNameSet, type Endpoint } from "./endpoint";
import { openAiResponses } from "./openai-responses";

/** It takes the input of a response, but no output limit, so it is held at the model's maximum. */
export const openAiCompaction: Endpoint = {
  routePattern: /^\/responses\/compact$/,
  knownFields: createNameSet(`
    model input instructions previous_response_id service_tier prompt_cache_key prompt_cache_retention
  `),

  readRequest(builder, body, route) {
    openAiResponses.readRequest(builder, body, route);
    builder.profile.acceptsOutputLimit = false;
  },

  createMeter: openAiResponses.createMeter,

  buildTokenCountRequest: (body, _route, modelId) =>
    openAiResponses.buildTokenCountRequest!(body, "/responses", modelId),
};
