import { PurserError } from "../../src/lib/errors";
import type { Health } from "../../src/lib/health";

// A problem such as "must be positive" needs the field name as its subject.
const PREDICATE_PATTERN = /^(must|is|cannot|would|contains|looks)\s|^[A-Z]/;
// The first letter of a word of letters only. An identifier, such as `gpt-4o` or `agent:scout`, keeps its case.
const PLAIN_WORD_PATTERN = /^[a-z](?=[a-z]*,?(\s|$))/;

/** Joins the strings with line breaks and skips other values, so that a line can be written as `condition && text`. */
export const joinLines = (...lines: (string | false | undefined | null)[]): string =>
  lines.filter((line) => typeof line === "string").join("\n");

/**
 * The operator's text for `error`, without the API field name that prefixes a validation error. Any error other than a
 * `PurserError` is a programming error, and is reported to `health`.
 */
export function explainError(error: unknown, health: Health): string {
  if (!(error instanceof PurserError)) {
    health.reportUnexpectedError(error, "A chat command failed");
    return "That failed because of an internal error in Purser. Its log has the details.";
  }
  const problem = error.message.replace(`${String(error.details.field)}: `, "");
  if (PREDICATE_PATTERN.test(problem)) return error.message;
  return problem.replace(PLAIN_WORD_PATTERN, (letter) => letter.toUpperCase());
}
