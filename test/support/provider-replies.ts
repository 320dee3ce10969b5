export const formatSseEvent = (data, event?) =>
  `${event ? `event: ${event}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;

export const formatNamedEvent = (event) => formatSseEvent(event, event.type);
const WEATHER_TOOL_CALL = { name: "weather", arguments: '{"city":"Oslo"}' };

function buildChatReply({ json }, { input, output, words, toolCall }) {
  const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
  const commonFields = { id: "chatcmpl-1", created: 1, model: json.model };
  const tool_calls = toolCall && [{ index: 0, id: "call_1", type: "function", function: toolCall }];
  const finish_reason = tool_calls ? "tool_calls" : "stop";
  if (!json.stream) {
    const message = { role: "assistant", content: tool_calls ? null : words.join(""), tool_calls };
    return { ...commonFields, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
  }
  const buildChunk = (fields) => formatSseEvent({ ...commonFields, object: "chat.completion.chunk", ...fields });
  const deltas = tool_calls ? [{ tool_calls }] : words.map((content) => ({ content }));
  return [
    ...deltas.map((delta) =>
      buildChunk({ choices: [{ index: 0, delta: { role: "assistant", ...delta }, finish_reason: null }] }),
    ),
    buildChunk({ choices: [{ index: 0, delta: {}, finish_reason }] }),
    ...(json.stream_options?.include_usage ? [buildChunk({ choices: [], usage })] : []),
    formatSseEvent("[DONE]"),
  ];
}

function buildResponsesReply({ json }, { input, output, words }) {
  const item = { type: "message", role: "assistant", content: [{ type: "output_text", text: words.join("") }] };
  const commonFields = { id: "resp_1", object: "response", model: json.model };
  const response = {
    ...commonFields,
    status: "completed",
    output: [item],
    usage: { input_tokens: input, output_tokens: output },
  };
  if (!json.stream) return response;
  return [
    { type: "response.created", response: { ...commonFields, status: "in_progress", output: [], usage: null } },
    ...words.map((delta) => ({ type: "response.output_text.delta", item_id: "msg_1", output_index: 0, delta })),
    { type: "response.completed", response },
  ].map(formatNamedEvent);
}

function buildMessagesReply({ json }, { input, output, words, toolCall }) {
  const commonFields = { id: "msg_1", type: "message", role: "assistant", model: json.model };
  const toolUse = toolCall && { type: "tool_use", id: "toolu_1", name: toolCall.name, input: {} };
  const stop_reason = toolUse ? "tool_use" : "end_turn";
  if (!json.stream) {
    const block = toolUse
      ? { ...toolUse, input: JSON.parse(toolCall.arguments) }
      : { type: "text", text: words.join("") };
    return { ...commonFields, content: [block], stop_reason, usage: { input_tokens: input, output_tokens: output } };
  }
  const deltas = toolUse
    ? [{ type: "input_json_delta", partial_json: toolCall.arguments }]
    : words.map((text) => ({ type: "text_delta", text }));
  return [
    {
      type: "message_start",
      message: { ...commonFields, content: [], usage: { input_tokens: input, output_tokens: 1 } },
    },
    { type: "content_block_start", index: 0, content_block: toolUse || { type: "text", text: "" } },
    ...deltas.map((delta) => ({ type: "content_block_delta", index: 0, delta })),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: output } },
    { type: "message_stop" },
  ].map(formatNamedEvent);
}

function buildGenerateContentReply({ path }, { input, output, words, toolCall }) {
  const functionCall = toolCall && { name: toolCall.name, args: JSON.parse(toolCall.arguments) };
  const buildChunk = (part, isLast) => ({
    candidates: [{ index: 0, content: { role: "model", parts: [part] }, finishReason: isLast ? "STOP" : undefined }],
    usageMetadata: { promptTokenCount: input, candidatesTokenCount: isLast ? output : undefined },
  });
  if (!path.includes("stream")) return buildChunk(functionCall ? { functionCall } : { text: words.join("") }, true);
  const parts = functionCall ? [{ functionCall }] : words.map((text) => ({ text }));
  return parts.map((part, index) =>
    formatSseEvent(buildChunk(part, index === parts.length - 1)).replaceAll("\n", "\r\n"),
  );
}

/** A successful reply: a JSON object, or an array of SSE events. `toolCall: false` answers with text despite tools. */
export function buildDefaultReply(
  request,
  { input = 1000, output = 500, words = ["Hello", " there"], toolCall = request.json.tools && WEATHER_TOOL_CALL } = {},
) {
  const { path } = request;
  const content = { input, output, words, toolCall };
  if (path.endsWith("/chat/completions")) return buildChatReply(request, content);
  if (path.endsWith("/responses")) return buildResponsesReply(request, content);
  if (path.endsWith("/messages")) return buildMessagesReply(request, content);
  if (/generateContent$/i.test(path)) return buildGenerateContentReply(request, content);
  if (path.endsWith("/embeddings"))
    return { object: "list", data: [{ index: 0, embedding: [0.1, 0.2] }], usage: { prompt_tokens: input } };
  if (/(count_tokens|input_tokens)$/.test(path)) return { input_tokens: input };
  if (path.endsWith(":countTokens")) return { totalTokens: input };
  return { object: "list", data: [{ id: "m" }] };
}
