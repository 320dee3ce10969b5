import { startFakeProvider } from "../support/fake-provider";
import { buildDefaultReply, formatNamedEvent } from "../support/provider-replies";

export const NOTE_TEXT = "The parcel number is 48151623.";
export const FINAL_ANSWER = "The note gives a parcel number.";

/** The structured output that Gemini CLI requests from its router model. */
const ROUTER_ANSWER = JSON.stringify({ complexity_reasoning: "One file to read.", complexity_score: 80 });
const TOOL_RESULT_PATTERN = /"(tool_result|functionResponse|function_call_output|custom_tool_call_output)"/;

/** A Responses reply with the item ids and item events that a tool loop depends on. */
function buildResponsesReply({ json }, { input, output, words, toolCall }, id) {
  const text = words.join("");
  const answerItem = toolCall
    ? { type: "function_call", id: `fc_${id}`, call_id: `call_${id}`, ...toolCall }
    : {
        type: "message",
        id: `msg_${id}`,
        role: "assistant",
        content: [{ type: "output_text", text, annotations: [] }],
      };
  const items = [
    { type: "reasoning", id: `rs_${id}`, summary: [], ...(json.store === false && { encrypted_content: "c3RhdGU=" }) },
    { ...answerItem, status: "completed" },
  ];
  const commonFields = { id: `resp_${id}`, object: "response", created_at: 1, model: json.model };
  const usage = { input_tokens: input, output_tokens: output, total_tokens: input + output };
  const response = { ...commonFields, status: "completed", output: items, usage };
  if (!json.stream) return response;
  return [
    { type: "response.created", response: { ...commonFields, status: "in_progress", output: [] } },
    ...items.flatMap((item, output_index) => [
      { type: "response.output_item.added", output_index, item: { ...item, ...(item.content && { content: [] }) } },
      ...(item.content ? [{ type: "response.output_text.delta", item_id: item.id, output_index, delta: text }] : []),
      { type: "response.output_item.done", output_index, item },
    ]),
    { type: "response.completed", response },
  ].map(formatNamedEvent);
}

/**
 * Starts a provider that answers a task with `toolCall`, and the tool's result with `FINAL_ANSWER`. It awaits
 * `beforeToolCall` before it sends the tool call. `usages` receives the usage that each reply reports.
 */
export async function startScriptedProvider(toolCall, beforeToolCall?: () => Promise<void>) {
  const provider = await startFakeProvider();
  const usages = [];
  const toolResultRequests = [];
  provider.answer = async (request) => {
    const { path, json, body } = request;
    const input = Math.ceil(body.length / 4);
    if (!/\/(messages|responses)$|generateContent$/i.test(path)) return buildDefaultReply(request, { input });

    const output = 100 + usages.length;
    const id = usages.push({
      modelId: json.model ?? /models\/(.+):/.exec(path)[1],
      inputTokens: input,
      outputTokens: output,
    });
    const hasToolResult = TOOL_RESULT_PATTERN.test(String(body));
    if (hasToolResult) toolResultRequests.push(request);
    // Side calls, such as for a session's title, do not declare the tool.
    const callsTool = !hasToolResult && String(body).includes(`"name":"${toolCall.name}"`);
    if (callsTool) await beforeToolCall?.();

    const sideAnswer = json.generationConfig?.responseJsonSchema ? ROUTER_ANSWER : "A title";
    const content = {
      input,
      output,
      words: [hasToolResult ? FINAL_ANSWER : sideAnswer],
      toolCall: callsTool && toolCall,
    };
    return path.endsWith("/responses")
      ? buildResponsesReply(request, content, id)
      : buildDefaultReply(request, content);
  };
  return { url: provider.url, requests: provider.requests, usages, toolResultRequests };
}
