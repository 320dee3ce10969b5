import type { IncomingHttpHeaders } from "node:http";
import {
  isValidTagValue,
  MAX_TAG_VALUE_LENGTH,
  parseTagsHeader,
  type TagEntry,
  type Tags,
  TAGS_HEADER,
} from "../contracts/tags";
import { mergeTags } from "../domain/spend/call-tags";
import type { JsonNode } from "../lib/json/json-node";
import { sanitizeLine } from "../lib/text";

/** The client did not mean `text` as a tag, so it is shortened or dropped, and never an error. */
function addAutomaticTag(entries: TagEntry[], key: string, text: string | undefined): void {
  if (text === undefined) return;
  const value = sanitizeLine(sanitizeLine(text).trim(), MAX_TAG_VALUE_LENGTH);
  if (isValidTagValue(value)) entries.push([key, value]);
}

/** Returns the tags of a proxied call: `fixedTags`, those of its header, and the automatic `user` and `session`. */
export function readRequestTags(fixedTags: Tags | null, headers: IncomingHttpHeaders, body: JsonNode): Tags | null {
  const header = headers[TAGS_HEADER] as string | undefined;
  // The headers of Claude Code, opencode and Codex.
  const session = headers["x-claude-code-session-id"] ?? headers["x-opencode-session-id"] ?? headers["session-id"];
  const user = body.findString("user") || body.findString("safety_identifier");
  if (header === undefined && session === undefined && user === undefined) return fixedTags;

  const automaticTags: TagEntry[] = [];
  addAutomaticTag(automaticTags, "user", user);
  addAutomaticTag(automaticTags, "session", session as string | undefined);
  return mergeTags(fixedTags, header === undefined ? null : parseTagsHeader(header), TAGS_HEADER, automaticTags);
}
