import { normalizeTierName } from "../../domain/pricing/tiers";
import { extractMembers } from "../../lib/json/json-edits";
import { createBadFieldError, type JsonNode } from "../../lib/json/json-node";
import { createNameSet, createOutputLimitSetter, type Endpoint } from "./endpoint";
import { GenerateMeter } from "./gemini-meter";
import { PREAMBLE_TOKENS, type ProfileBuilder } from "./profile-builder";
import { readChoiceCount, readInteger, readKeyword, readOutputLimit, sanitizeName } from "./request-fields";

// Google's APIs accept each field in camel or snake case, and each enum by name or by number.
const GENERATION_CONFIG = ["generationConfig", "generation_config"] as const;
const MAX_OUTPUT_TOKENS = ["maxOutputTokens", "max_output_tokens"] as const;
const SYSTEM_INSTRUCTION = ["systemInstruction", "system_instruction"] as const;
const TOOL_CONFIG = ["toolConfig", "tool_config"] as const;
const COUNTED_FIELDS = ["contents", "tools", TOOL_CONFIG, SYSTEM_INSTRUCTION, GENERATION_CONFIG];
const MODALITY_KEYWORDS = { image: ["image", "2"], audio: ["audio", "3"] };

// An image is billed by area, in tiles of 258 tokens.
const MAX_IMAGE_TOKENS = 5000;
/** No part or tool has this many members. */
const MAX_MEMBERS_READ = 32;
/** Tools that are billed in tokens or searches, which the response reports. */
const COUNTED_TOOL_PATTERN = /^(googleSearch(Retrieval)?|urlContext|codeExecution)$/;
const GENERATE_ROUTE = /^\/models\/([^/:]+):(generateContent|streamGenerateContent)$/;
const KNOWN_PART_MEMBERS = createNameSet(`
  text thought thoughtSignature inlineData fileData functionCall functionResponse executableCode codeExecutionResult
  toolCall toolResponse videoMetadata mediaResolution partMetadata
`);

const toCamelCase = (name: string): string => name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());

export const removeModelPrefix = (modelId: string): string => modelId.replace(/^models\//, "");

export const replaceRouteModel = (route: string, modelId: string): string =>
  route.replace(/(?<=\/models\/)[^:]+/, () => encodeURIComponent(removeModelPrefix(modelId)));

export function readRouteModel({ profile }: ProfileBuilder, modelId: string): void {
  if (profile.modelId !== undefined && removeModelPrefix(profile.modelId) !== modelId)
    throw createBadFieldError("model", `must name the same model as the path, which has "${modelId}"`);
  profile.modelId = modelId;
}

function listSetMemberNames(node: JsonNode, description: string): string[] {
  const entries = node.getEntries(MAX_MEMBERS_READ + 1);
  if (entries.length > MAX_MEMBERS_READ)
    throw createBadFieldError(description, `must have at most ${MAX_MEMBERS_READ} fields`);
  return entries.filter(([, value]) => value.isSet).map(([name]) => toCamelCase(name));
}

function readPart(builder: ProfileBuilder, part: JsonNode): void {
  const unknownName = listSetMemberNames(part, "parts").find((name) => !KNOWN_PART_MEMBERS.has(name));
  if (unknownName !== undefined) builder.addUnknownContent("content part", unknownName);
  readContent(builder, part.get("functionResponse", "function_response"));

  const [inline, file] = [part.get("inlineData", "inline_data"), part.get("fileData", "file_data")];
  const mimeType = (inline ?? file)?.get("mimeType", "mime_type")?.text.toLowerCase() ?? "";
  const data = inline?.get("data");
  if (file) builder.addRemoteContent("a file URI");
  if (mimeType.startsWith("audio/")) builder.addInlineAudio(data);
  else if (inline && mimeType.startsWith("image/")) builder.addInlineImage(data, MAX_IMAGE_TOKENS);
  else if (inline && !mimeType.startsWith("text/")) builder.addInlineFile(data);
}

export function readContent(builder: ProfileBuilder, content: JsonNode | undefined): void {
  builder.visitObjects(content, "parts", readPart);
}

function readTool(builder: ProfileBuilder, tool: JsonNode): void {
  for (const name of listSetMemberNames(tool, "tools")) {
    if (name === "functionDeclarations") continue;
    builder.profile.preambleTokens += PREAMBLE_TOKENS;
    if (name === "computerUse") continue;
    builder.addServerTool(`the tool ${sanitizeName(name)}`, { isCountable: COUNTED_TOOL_PATTERN.test(name) });
  }
}

function readGenerationConfig({ profile }: ProfileBuilder, config: JsonNode | undefined): void {
  const modalities = config?.getItems("responseModalities", "response_modalities").map(readKeyword) ?? [];
  const thinkingConfig = config?.get("thinkingConfig", "thinking_config");
  profile.outputLimit = readOutputLimit(config, ...MAX_OUTPUT_TOKENS);
  profile.thinkingBudget = readInteger(thinkingConfig, "thinkingBudget", "thinking_budget") ?? 0;
  profile.choiceCount = readChoiceCount(config, "candidateCount", "candidate_count");
  profile.hasAudioOutput = MODALITY_KEYWORDS.audio.some((keyword) => modalities.includes(keyword));
  profile.hasImageOutput =
    modalities.length === 0 ? "implicit" : MODALITY_KEYWORDS.image.some((keyword) => modalities.includes(keyword));
}

export const geminiGenerate: Endpoint = {
  routePattern: GENERATE_ROUTE,
  knownFields: createNameSet(`
    model contents tools labels systemInstruction system_instruction toolConfig tool_config generationConfig
    generation_config safetySettings safety_settings cachedContent cached_content serviceTier service_tier
  `),

  readRequest(builder, body, route) {
    const { profile } = builder;
    const [, modelId, method] = GENERATE_ROUTE.exec(route)!;
    readRouteModel(builder, modelId!);
    profile.isStream = method === "streamGenerateContent";
    const tier = body.get("serviceTier", "service_tier");
    profile.tiers.service = tier && normalizeTierName(tier.text);

    readGenerationConfig(builder, body.get(...GENERATION_CONFIG));
    if (body.get("cachedContent", "cached_content")) builder.addRemoteContent("cached content");
    readContent(builder, body.get(...SYSTEM_INSTRUCTION));
    builder.visitObjects(body, "contents", readContent);
    builder.visitObjects(body, "tools", readTool);
  },

  createMeter: (context) => new GenerateMeter(context),

  applyOutputLimit: createOutputLimitSetter([GENERATION_CONFIG, MAX_OUTPUT_TOKENS]),

  buildTokenCountRequest(body, route, modelId) {
    const request = extractMembers(body, `models/${removeModelPrefix(modelId)}`, COUNTED_FIELDS);
    return {
      route: replaceRouteModel(route, modelId).replace(/:\w+$/, ":countTokens"),
      body: [Buffer.from('{"generateContentRequest":'), ...request, Buffer.from("}")],
      countField: "totalTokens",
    };
  },
};
