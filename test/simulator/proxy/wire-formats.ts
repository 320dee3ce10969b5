import { buildDefaultReply } from "../../support/provider-replies";

const buildMessages = (text) => [{ role: "user", content: text }];

/** For each endpoint: how a caller writes a request, and how the provider reads its prompt and output limit. */
export const ENDPOINTS = {
  chat: {
    getRoute: () => "/v1/chat/completions",
    buildBody: ({ model, text, limit, stream }) => ({
      model,
      messages: buildMessages(text),
      max_tokens: limit,
      stream,
    }),
    readBody: (body) => ({ text: body.messages[0].content, limit: body.max_completion_tokens ?? body.max_tokens }),
  },
  responses: {
    getRoute: () => "/v1/responses",
    buildBody: ({ model, text, limit, stream }) => ({ model, input: text, max_output_tokens: limit, stream }),
    readBody: (body) => ({ text: body.input, limit: body.max_output_tokens }),
  },
  embeddings: {
    getRoute: () => "/v1/embeddings",
    buildBody: ({ model, text }) => ({ model, input: text }),
    readBody: (body) => ({ text: body.input, limit: 0 }),
  },
  messages: {
    getRoute: () => "/v1/messages",
    buildBody: ({ model, text, limit = 16_000, stream }) => ({
      model,
      messages: buildMessages(text),
      max_tokens: limit,
      stream,
    }),
    readBody: (body) => ({ text: body.messages[0].content, limit: body.max_tokens }),
  },
  gemini: {
    getRoute: ({ model, stream }) =>
      `/v1beta/models/${model}:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
    buildBody: ({ text, limit }) => ({
      contents: [{ parts: [{ text }] }],
      generationConfig: { maxOutputTokens: limit },
    }),
    readBody: (body) => ({ text: body.contents[0].parts[0].text, limit: body.generationConfig.maxOutputTokens }),
  },
};

/** Adds the response id, the tier and the stated cost to a JSON response, or to one event of a stream. */
function annotateMessage(message, endpoint, { responseId, tier, statedUsd }) {
  const target = message.response ?? message.message ?? message;
  if (endpoint === "responses" && target.id) target.id = responseId;
  if (endpoint === "gemini") target.usageMetadata.serviceTier = tier;
  else if (endpoint !== "messages") target.service_tier = tier;
  else if (target.usage) target.usage.service_tier = tier;
  if (target.usage) target.usage.cost = statedUsd;
  return message;
}

/** Returns the content type and body of a successful response. A stream reports its usage even if it was not asked. */
export function buildResponse({ endpoint, path, body }, { text, usage, ...annotations }) {
  const json = { ...body, stream_options: { include_usage: true } };
  const reply = buildDefaultReply({ path, json }, { ...usage, words: text.match(/.{1,2000}/g) ?? [] });
  const annotate = (message) => JSON.stringify(annotateMessage(message, endpoint, annotations));
  if (!Array.isArray(reply)) return { contentType: "application/json", content: annotate(reply) };
  const content = reply.join("").replace(/(?<=^data: )\{.*\}/gm, (data) => annotate(JSON.parse(data)));
  return { contentType: "text/event-stream", content };
}
