import type { Message } from "grammy/types";

export interface ParsedCommand {
  name: string;
  /** The bot that the command is addressed to, in lower case. */
  botUsername?: string;
  argumentText: string;
}

const COMMAND_PATTERN = /^\/(\w+)(?:@(\w+))?(?:[.!,:]+(?=\s|$))?(.*)$/su;
const LEADING_BLANK_PATTERN = /^[\s\p{Cf}]+/u;
const LEADING_MENTION_PATTERN = /^@(\w+)[\s\p{Cf},:]*/u;
const TRAILING_MENTION_PATTERN = /\s@(\w+)$/;
const BARE_FREEZE_PATTERN = /^(?=freeze\b)/i;

/**
 * Ignores case, leading invisible characters, and punctuation after the command's name. A mention of `ownUsername`
 * before or after the command or its arguments is equivalent to `/name@ownUsername`.
 */
export function parseCommand(message: Message, ownUsername: string | undefined): ParsedCommand | undefined {
  let mentionedUsername: string | undefined;
  function removeMention(text: string, pattern: RegExp): string {
    const match = pattern.exec(text);
    if (!match || match[1]!.toLowerCase() !== ownUsername) return text;
    mentionedUsername = ownUsername;
    return text.replace(pattern, "");
  }

  const fullText = (message.text ?? "").normalize("NFKC").replace(LEADING_BLANK_PATTERN, "");
  const text = removeMention(fullText, LEADING_MENTION_PATTERN);
  // "@bot freeze" has only one meaning, and ignoring it would leave spending open.
  const match = COMMAND_PATTERN.exec(mentionedUsername ? text.replace(BARE_FREEZE_PATTERN, "/") : text);
  if (!match) return undefined;
  const argumentText = removeMention(
    removeMention(match[3]!.trim(), LEADING_MENTION_PATTERN),
    TRAILING_MENTION_PATTERN,
  );
  return {
    name: match[1]!.toLowerCase(),
    botUsername: match[2]?.toLowerCase() ?? mentionedUsername,
    argumentText: argumentText.trim(),
  };
}
