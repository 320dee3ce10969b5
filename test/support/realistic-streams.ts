// Streams whose deltas have the size and the varying fields of the providers' own: ids, counters and random padding.
import { formatNamedEvent, formatSseEvent } from "./provider-replies";

const INPUT_TOKENS = 250;

const buildPadding = (index) => "kQz7Rw2LpX9aVb4T".slice((index * 7) % 13);

function buildChatStream(words) {
  const formatChunk = (choices, index, usage = null) =>
    formatSseEvent({
      id: `chatcmpl-${"a".repeat(29)}`,
      object: "chat.completion.chunk",
      created: 1_720_000_000,
      model: "m",
      service_tier: "default",
      system_fingerprint: "fp_0123456789",
      choices,
      usage,
      obfuscation: buildPadding(index),
    });
  const buildChoices = (delta, finish_reason = null) => [{ index: 0, delta, logprobs: null, finish_reason }];
  return [
    formatChunk(buildChoices({ role: "assistant", content: "", refusal: null }), 0),
    ...words.map((content, index) => formatChunk(buildChoices({ content }), index)),
    formatChunk(buildChoices({}, "stop"), 0),
    formatChunk([], 0, { prompt_tokens: INPUT_TOKENS, completion_tokens: words.length }),
    formatSseEvent("[DONE]"),
  ];
}

function buildResponsesStream(words) {
  const response = { id: `resp_${"a".repeat(48)}`, object: "response", model: "m" };
  const itemId = `msg_${"b".repeat(48)}`;
  const output = [{ id: itemId, type: "message", content: [{ type: "output_text", text: words.join("") }] }];
  const usage = { input_tokens: INPUT_TOKENS, output_tokens: words.length };
  return [
    { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
    ...words.map((delta, index) => ({
      type: "response.output_text.delta",
      sequence_number: index + 1,
      item_id: itemId,
      output_index: 0,
      content_index: 0,
      delta,
      logprobs: [],
      obfuscation: buildPadding(index),
    })),
    { type: "response.completed", response: { ...response, status: "completed", output, usage } },
  ].map(formatNamedEvent);
}

function buildMessagesStream(words) {
  const usage = { input_tokens: INPUT_TOKENS, output_tokens: 1 };
  return [
    { type: "message_start", message: { id: "msg_1", type: "message", model: "m", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    ...words.map((text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } })),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: words.length } },
    { type: "message_stop" },
  ].map((event, index) => formatNamedEvent(event).replace(/\}\n\n$/, `${" ".repeat((index * 7) % 16)}}\n\n`));
}

function buildGeminiStream(words) {
  return words.map((text, index) => {
    const finishReason = index === words.length - 1 ? "STOP" : undefined;
    const chunk = {
      candidates: [{ content: { parts: [{ text }], role: "model" }, finishReason, index: 0 }],
      usageMetadata: {
        promptTokenCount: INPUT_TOKENS,
        candidatesTokenCount: index + 1,
        totalTokenCount: INPUT_TOKENS + index + 1,
        promptTokensDetails: [{ modality: "TEXT", tokenCount: INPUT_TOKENS }],
      },
      modelVersion: "m",
      responseId: "a".repeat(23),
    };
    return formatSseEvent(chunk).replaceAll("\n", "\r\n");
  });
}

const BUILDERS = {
  chat: buildChatStream,
  responses: buildResponsesStream,
  messages: buildMessagesStream,
  gemini: buildGeminiStream,
};

/** Returns the events of a stream that has one delta for each of `words`. */
export const buildRealisticStream = (format: keyof typeof BUILDERS, words: string[]) => BUILDERS[format](words);
