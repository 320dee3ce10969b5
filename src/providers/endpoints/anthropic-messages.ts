import { extractMembers } from "../../lib/json/json-edits";
import type { JsonNode } from "../../lib/json/json-node";
import { COUNTED_TOOL_PATTERN, MessagesMeter } from "./anthropic-meter";
import { createNameSet, createOutputLimitSetter, type Endpoint } from "./endpoint";
import { PREAMBLE_TOKENS, type ProfileBuilder } from "./profile-builder";
import { readInteger, readKeyword } from "./request-fields";

// An image is billed by area, up to 4,784 tokens.
const MAX_IMAGE_TOKENS = 5000;
// The largest known toolset, for a browser, adds 6,600 tokens.
const TOOLSET_TOKENS = 8000;
/** Tools that Anthropic defines and the client runs. */
const CLIENT_TOOL_PATTERN = /^(bash|text_editor|computer|memory|browser_toolset)_/;
const COUNTED_FIELDS = ["messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"];

const KNOWN_BLOCK_TYPES = createNameSet(`
  text image document thinking redacted_thinking tool_use server_tool_use mcp_tool_use tool_reference
  container_upload compaction fallback
`);
const TOOL_RESULT_PATTERN =
  /^(tool|search|mcp_tool|(web_search|web_fetch|advisor|tool_search|([a-z]+_){0,2}code_execution)\w*)_(result|error|output)$/;

function readBlock(builder: ProfileBuilder, block: JsonNode): void {
  const type = block.get("type")?.text ?? "text";
  if (!KNOWN_BLOCK_TYPES.has(type) && !TOOL_RESULT_PATTERN.test(type)) builder.addUnknownContent("content part", type);
  builder.readCacheControl(block);
  builder.visitObjects(block, "content", readBlock);
  if (block.get("file_id")) builder.addRemoteContent("a file id");

  const source = block.get("source");
  if (!source?.isObject) return;
  const sourceType = source.get("type")?.text;
  if (sourceType === "content") builder.visitObjects(source, "content", readBlock);
  else if (sourceType === "base64" && type === "image") builder.addInlineImage(source.get("data"), MAX_IMAGE_TOKENS);
  else if (sourceType === "base64") builder.addInlineFile(source.get("data"));
  else if (sourceType !== "text") builder.addRemoteContent("a URL or file id");
}

function readTool(builder: ProfileBuilder, tool: JsonNode): void {
  builder.readCacheControl(tool);
  const type = readKeyword(tool.get("type")) ?? "custom";
  if (type === "custom") return;
  const isClientTool = CLIENT_TOOL_PATTERN.test(type);
  builder.profile.preambleTokens += isClientTool && type.includes("toolset") ? TOOLSET_TOKENS : PREAMBLE_TOKENS;
  if (isClientTool) return;
  const isCountable = COUNTED_TOOL_PATTERN.test(type) || type.startsWith("code_execution");
  builder.addServerTool(`the tool ${type}`, { isCountable });
}

function readContextEdit(builder: ProfileBuilder, edit: JsonNode): void {
  if (readKeyword(edit.get("type"))?.startsWith("compact")) builder.addServerTool("compaction", { isCountable: true });
}

/** The provider stores a thread's history, and bills it with each new turn. Its token count does not include it. */
function readThread(builder: ProfileBuilder, thread: JsonNode): void {
  const previousId = thread.get("previous_message_id");
  builder.profile.isStored = true;
  if (!previousId && readKeyword(thread.get("type")) !== "continue") return;
  builder.profile.isInputCountable = false;
  // The history can contain cache markers that the request does not show.
  if (builder.profile.cacheWrite === "none") builder.profile.cacheWrite = "5m";
  builder.addStoredReference(previousId, "the history of a thread");
}

export const anthropicMessages: Endpoint = {
  routePattern: /^\/messages$/,
  // `thread` is absent on purpose: a thread can keep provider-side tools that the request does not show.
  knownFields: createNameSet(`
    model messages system max_tokens stream temperature top_p top_k stop_sequences metadata tools tool_choice thinking
    output_config output_format service_tier speed inference_geo cache_control container mcp_servers fallbacks models
    context_management
  `),

  readRequest(builder, body) {
    const { profile } = builder;
    const limit = readInteger(body, "max_tokens");
    if (limit !== undefined && limit >= 0) profile.outputLimit = limit;
    profile.thinkingBudget = readInteger(body.get("thinking"), "budget_tokens") ?? 0;
    profile.tiers.speed = readKeyword(body.get("speed"));
    profile.tiers.region = readKeyword(body.get("inference_geo"));

    builder.readCacheControl(body);
    builder.visitObjects(body, "system", readBlock);
    builder.visitObjects(body, "messages", readBlock);
    builder.visitObjects(body, "tools", readTool);
    builder.visitObjects(body.get("context_management"), "edits", readContextEdit);
    if (body.get("container")) builder.addServerTool("a container", { isCountable: true });
    if (body.get("mcp_servers")?.isSet) builder.addServerTool("MCP servers", { isCountable: true });
    builder.addFallbackModels(body, "fallbacks");
    builder.addFallbackModels(body, "models");
    const thread = body.get("thread");
    if (thread) readThread(builder, thread);
  },

  createMeter: (context) => new MessagesMeter(context),

  applyOutputLimit: createOutputLimitSetter(["max_tokens"]),

  buildTokenCountRequest: (body, route, modelId) => ({
    route: `${route}/count_tokens`,
    body: extractMembers(body, modelId, COUNTED_FIELDS),
    countField: "input_tokens",
  }),
};
