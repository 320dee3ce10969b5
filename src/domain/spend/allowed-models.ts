import { truncate } from "../../lib/text";
import { createRefusal, type Refusal } from "./refusal";

const MAX_LISTED_LENGTH = 500;

/** Takes the leftmost match of each part, so that unlike a regular expression it never backtracks. */
function matchesPattern(pattern: string, text: string): boolean {
  const [prefix = "", ...parts] = pattern.split("*");
  const suffix = parts.pop();
  if (suffix === undefined) return text === prefix;
  if (!text.startsWith(prefix)) return false;
  let offset = prefix.length;
  for (const part of parts) {
    const index = text.indexOf(part, offset);
    if (index === -1) return false;
    offset = index + part.length;
  }
  return text.slice(offset).endsWith(suffix);
}

/** Whether `modelId` matches one of `patterns`, in any letter case. In a pattern, `*` matches any text. */
export function isModelAllowed(patterns: readonly string[], modelId: string): boolean {
  const lowerCaseId = modelId.toLowerCase();
  return patterns.some((pattern) => matchesPattern(pattern.toLowerCase(), lowerCaseId));
}

/** Returns a refusal unless `patterns` allow all of `modelIds`. */
export function checkAllowedModels(
  agent: string,
  patterns: readonly string[],
  modelIds: string[],
): Refusal | undefined {
  const modelId = modelIds.find((candidate) => !isModelAllowed(patterns, candidate));
  if (modelId === undefined) return undefined;
  return createRefusal(
    "model-not-allowed",
    `Agent ${agent} may not call the model "${truncate(modelId, MAX_LISTED_LENGTH)}". ` +
      `Its allowed models are: ${truncate(patterns.join(", "), MAX_LISTED_LENGTH)}.`,
  );
}
