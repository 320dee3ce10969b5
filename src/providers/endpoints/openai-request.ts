// What chat and Responses requests have in common, including the extensions of OpenAI-compatible gateways.
import type { JsonNode } from "../../lib/json/json-node";
import { createNameSet } from "./endpoint";
import type { ProfileBuilder } from "./profile-builder";
import { readInteger, readKeyword } from "./request-fields";

// The highest known: gpt-4o-mini bills 48,169 tokens for an image of eight tiles.
const MAX_IMAGE_TOKENS = 50_000;

export const COMMON_FIELD_NAMES = `
  model stream stream_options temperature top_p top_k top_logprobs tools tool_choice parallel_tool_calls user
  safety_identifier metadata store service_tier reasoning modalities prompt_cache_key prompt_cache_retention
  cache_control models preset plugins
`;

const KNOWN_PART_TYPES = createNameSet(`
  text input_text output_text summary_text reasoning_text refusal thinking encrypted_content image_url input_image
  computer_screenshot file input_file input_audio audio_url video_url
`);

const isDataUrl = (source: JsonNode): boolean => source.text.startsWith("data:");

function readPlugin(builder: ProfileBuilder, plugin: JsonNode): void {
  if (plugin.getMember("enabled")?.isSet ?? true) builder.addServerTool("plugins", { isCountable: false });
}

export function readCommonFields(builder: ProfileBuilder, body: JsonNode): void {
  const { profile } = builder;
  profile.cacheWrite = "implicit";
  builder.readCacheControl(body);
  profile.tiers.service = readKeyword(body.get("service_tier"));
  const modalities = body.getItems("modalities").map(readKeyword);
  profile.hasAudioOutput = modalities.includes("audio");
  profile.hasImageOutput = modalities.length === 0 ? "implicit" : modalities.includes("image");

  builder.addFallbackModels(body, "models");
  if (body.get("preset")) builder.addServerTool("a preset", { isCountable: false });
  builder.visitObjects(body, "plugins", readPlugin);
  const reasoning = body.get("reasoning");
  if (readKeyword(reasoning?.get("mode")) === "pro") builder.addServerTool("pro reasoning mode", { isCountable: true });
  profile.thinkingBudget =
    readInteger(reasoning, "max_tokens") ?? readInteger(body.get("thinking"), "budget_tokens") ?? 0;
}

/** Reads the media fields of a content part or input item, in the chat or the Responses spelling. */
export function readMediaFields(builder: ProfileBuilder, part: JsonNode): void {
  builder.readCacheControl(part);
  const imageField = part.get("image_url");
  const imageUrl = imageField?.get("url") ?? imageField;
  if (imageUrl && isDataUrl(imageUrl)) builder.addInlineImage(imageUrl, MAX_IMAGE_TOKENS);
  else if (imageUrl) builder.addRemoteContent("an image URL");

  const file = part.get("file") ?? part;
  const fileData = file.get("file_data");
  if (file.get("file_id") ?? file.get("file_url")) builder.addRemoteContent("a file id or URL");
  else if (fileData && /^https?:/i.test(fileData.text)) builder.addRemoteContent("a file URL");
  else if (fileData) builder.addInlineFile(fileData);

  if (part.get("video_url")) builder.addRemoteContent("a video");
  const audioUrl = part.get("audio_url");
  const audio = part.get("input_audio");
  if (audioUrl) builder.addRemoteContent("an audio URL");
  if (audio ?? audioUrl) builder.addInlineAudio(audio?.get("data"));
}

export function readContentPart(builder: ProfileBuilder, part: JsonNode): void {
  readMediaFields(builder, part);
  const type = part.get("type")?.text ?? "text";
  if (!KNOWN_PART_TYPES.has(type)) builder.addUnknownContent("content part", type);
}
