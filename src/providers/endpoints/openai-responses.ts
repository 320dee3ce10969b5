import { extractMembers } from "../../lib/json/json-edits";
import type { JsonNode } from "../../lib/json/json-node";
import { createNameSet, createOutputLimitSetter, type Endpoint } from "./endpoint";
import { COMMON_FIELD_NAMES, readCommonFields, readContentPart, readMediaFields } from "./openai-request";
import { ResponsesMeter } from "./openai-responses-meter";
import { PREAMBLE_TOKENS, type ProfileBuilder } from "./profile-builder";
import { readKeyword, readOutputLimit } from "./request-fields";

/** Tools that OpenAI defines and the client runs. */
const CLIENT_TOOL_PATTERN = /^(local_shell|apply_patch|computer(_use.*)?)$/;
/** Hosted tools whose every run appears in the output. */
const VISIBLE_TOOL_PATTERN = /^(web_search.*|mcp|tool_search|file_search|code_interpreter|image_generation)$/;
const COUNTED_FIELDS = [
  ...["input", "instructions", "tools", "tool_choice", "text", "reasoning", "parallel_tool_calls"],
  ...["previous_response_id", "conversation"],
];

const KNOWN_ITEM_TYPES = createNameSet(`
  message reasoning compaction item_reference additional_tools function_call function_call_output custom_tool_call
  custom_tool_call_output computer_call computer_call_output local_shell_call local_shell_call_output shell_call
  shell_call_output apply_patch_call apply_patch_call_output tool_search_call tool_search_output web_search_call
  file_search_call code_interpreter_call image_generation_call mcp_call mcp_list_tools mcp_approval_request
  mcp_approval_response
`);

function readTool(builder: ProfileBuilder, tool: JsonNode): void {
  const type = readKeyword(tool.get("type")) ?? "function";
  if (type === "namespace") builder.visitObjects(tool, "tools", readTool);
  if (type === "function" || type === "custom" || type === "namespace") return;
  const runsOnClient =
    CLIENT_TOOL_PATTERN.test(type) ||
    (type === "shell" && (readKeyword(tool.get("environment")?.get("type")) ?? "local") === "local") ||
    (type === "tool_search" && readKeyword(tool.get("execution")) === "client");
  builder.profile.preambleTokens += PREAMBLE_TOKENS;
  if (!runsOnClient) builder.addServerTool(`the tool ${type}`, { isCountable: VISIBLE_TOOL_PATTERN.test(type) });
}

function readItem(builder: ProfileBuilder, item: JsonNode): void {
  const type = item.get("type")?.text;
  const id = item.get("id");
  const isReference =
    type === "item_reference" ||
    type === "image_generation_call" ||
    (type === "reasoning" && id && !item.get("encrypted_content")) ||
    (type === undefined && id && !item.get("role"));
  if (isReference) builder.addStoredReference(id, "a stored item");
  if (type !== undefined && !KNOWN_ITEM_TYPES.has(type)) builder.addUnknownContent("input item", type);
  if (type === "additional_tools" || type === "tool_search_output") builder.visitObjects(item, "tools", readTool);
  readMediaFields(builder, item);
  builder.visitObjects(item, "content", readContentPart);
  builder.visitObjects(item, "output", readContentPart);
}

export const openAiResponses: Endpoint = {
  routePattern: /^\/responses$/,
  knownFields: createNameSet(`${COMMON_FIELD_NAMES}
    input instructions max_output_tokens max_tool_calls text include truncation previous_response_id conversation prompt
    background context_management multi_agent client_metadata
  `),

  readRequest(builder, body) {
    const { profile } = builder;
    readCommonFields(builder, body);
    profile.outputLimit = readOutputLimit(body, "max_output_tokens");
    profile.isStored = body.get("store")?.isSet ?? true;
    for (const name of ["previous_response_id", "conversation"]) {
      const reference = body.get(name);
      if (reference) builder.addStoredReference(reference.get("id") ?? reference, `content that ${name} names`);
    }
    if (body.get("prompt")) builder.addRemoteContent("content that prompt names");
    if (body.get("background")?.isSet) builder.addServerTool("background mode", { isCountable: true });
    if (body.get("context_management")?.isSet) builder.addServerTool("compaction", { isCountable: true });
    const multiAgent = body.get("multi_agent");
    if ((multiAgent?.get("enabled") ?? multiAgent)?.isSet)
      builder.addServerTool("hosted subagents (multi_agent)", { isCountable: true });
    builder.visitObjects(body, "tools", readTool);
    builder.visitObjects(body, "input", readItem);
  },

  createMeter: (context) => new ResponsesMeter(context),

  applyOutputLimit: createOutputLimitSetter(["max_output_tokens"]),

  buildTokenCountRequest: (body, route, modelId) => ({
    route: `${route}/input_tokens`,
    body: extractMembers(body, modelId, COUNTED_FIELDS),
    countField: "input_tokens",
  }),
};
