import { parseCapArguments, parseTopUpArguments } from "../../src/domain/plans/argument-parsers";
import { PurserError } from "../../src/lib/errors";
import type { ParsedCommand } from "./command-parser";

const PIN_PATTERN = /(?<!\S)\d{6,12}(?!\S)/g;
const PIN_AFTER_NUMBER_PATTERN = /\d\s+\d{6,12}(?!\S)/;

export const removePin = (text: string): string => text.replace(PIN_PATTERN, "").trim();

function canParse(parseArguments: (text: string) => unknown, text: string): boolean {
  try {
    parseArguments(text);
    return true;
  } catch (error) {
    if (error instanceof PurserError) return false;
    throw error;
  }
}

/** Whether the command has a PIN-like token that is not a valid argument. A validation error would echo that token. */
export function containsPin({ name, argumentText }: ParsedCommand): boolean {
  if (argumentText.search(PIN_PATTERN) === -1) return false;
  switch (name) {
    case "cap":
      return !canParse(parseCapArguments, argumentText);
    case "topup":
      return !canParse(parseTopUpArguments, argumentText);
    case "prices":
      return /^renew\b/i.test(argumentText) || PIN_AFTER_NUMBER_PATTERN.test(argumentText);
    default:
      return ["freeze", "unfreeze", "pin"].includes(name);
  }
}
