// Control characters, lone surrogates, line separators, bidirectional overrides and non-characters.
const UNSAFE_CHARACTERS = "\\p{Cc}\\p{Cs}\\p{Zl}\\p{Zp}\\u202a-\\u202e\\u2066-\\u2069\\ufffe\\uffff";
const UNSAFE_RUN = new RegExp(`[${UNSAFE_CHARACTERS}]+`, "gu");

/** Matches text that `sanitizeLine` would leave unchanged. */
export const SAFE_LINE_PATTERN = new RegExp(`^[^${UNSAFE_CHARACTERS}]*$`, "u");

/** A lone surrogate is not valid UTF-8, and chat services reject the whole message for it. */
const removeLoneSurrogates = (text: string): string => text.replace(/\p{Cs}/gu, "");

/** Limits `text` to `maxLength` UTF-16 units with an ellipsis, which goes before its last `tailLength` units. */
export function truncate(text: string, maxLength: number, tailLength = 0): string {
  if (text.length <= maxLength) return text;
  return removeLoneSurrogates(`${text.slice(0, maxLength - tailLength - 1)}…${text.slice(text.length - tailLength)}`);
}

/** Makes untrusted text one line that cannot start another line, reorder its neighbours or control a terminal. */
export function sanitizeLine(text: string, maxLength = Infinity, tailLength = 0): string {
  return truncate(text.replace(UNSAFE_RUN, " "), maxLength, tailLength);
}

/** Like `sanitizeLine`, but keeps line breaks. */
export function sanitizeText(text: string, maxLength = Infinity): string {
  const lines = text.split(/\r?\n/).map((line) => sanitizeLine(line));
  return truncate(lines.join("\n"), maxLength);
}

// Invisible characters, including direction marks. Joiners and variation selectors stay, since emoji and scripts use them.
const INVISIBLE_RUN = /(?:(?!\p{Variation_Selector}|\p{Join_Control})\p{Default_Ignorable_Code_Point}|\u2800)+/gu;
const MAX_QUOTED_INDENT = 8;
// Less than half of any `maxLength` of `splitText`, so that each part of a split quotation starts with its marker.
const MAX_QUOTED_LINE_LENGTH = 1900;

/** Like `sanitizeLine`, and collapses whitespace, so that padding cannot start a new line through word wrapping. */
export function formatInline(text: string, maxLength = Infinity): string {
  return truncate(sanitizeLine(text).replace(INVISIBLE_RUN, " ").replace(/\s+/g, " ").trim(), maxLength);
}

/** Encloses untrusted text in quotation marks that it cannot close. */
export function quoteInline(text: string, maxLength = Infinity): string {
  return `"${formatInline(text, maxLength).replace(/["“”„‟＂″]/g, "'")}"`;
}

/** Starts each line of untrusted text with "> ", so that none can be mistaken for a line of the enclosing message. */
export function quoteBlock(text: string): string {
  return text
    .split(/\r\n|[\n\r\u2028\u2029]/)
    .flatMap((line) => {
      const indent = /^[ \t]*/.exec(line)![0].replaceAll("\t", "  ").slice(0, MAX_QUOTED_INDENT);
      const parts = splitText(formatInline(line), MAX_QUOTED_LINE_LENGTH);
      return parts.length === 0 ? [">"] : parts.map((part) => `> ${indent}${part.trimEnd()}`);
    })
    .filter((line, index, lines) => line !== ">" || lines[index - 1] !== ">")
    .join("\n");
}

/** Splits `text` into parts of at most `maxLength`, at a line break or a space where one is near the limit. */
export function splitText(text: string, maxLength: number): string[] {
  const parts: string[] = [];
  let rest = removeLoneSurrogates(text);
  while (rest.length > maxLength) {
    const head = removeLoneSurrogates(rest.slice(0, maxLength));
    const breakIndexes = [head.lastIndexOf("\n") + 1, head.lastIndexOf(" ") + 1];
    const end = breakIndexes.find((index) => index > maxLength / 2) ?? head.length;
    parts.push(rest.slice(0, end));
    rest = rest.slice(end);
  }
  return [...parts, rest].filter((part) => part.trim() !== "");
}

/** Such as "1 call" or "1,200 calls". */
export function formatCount(count: number | bigint, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

/** Such as "a, b and 3 more". */
export function formatInlineList(items: readonly string[], maxShown: number): string {
  const shown = items.slice(0, maxShown).join(", ");
  return items.length > maxShown ? `${shown} and ${items.length - maxShown} more` : shown;
}

/** A line for each of the first `maxShown` items, and one that counts the rest. */
export function formatBulletList<Item>(
  items: readonly Item[],
  maxShown: number,
  formatItem: (item: Item) => string,
  totalCount = items.length,
): string[] {
  const lines = items.slice(0, maxShown).map((item) => `• ${formatItem(item)}`);
  return totalCount > lines.length ? [...lines, `…and ${totalCount - lines.length} more`] : lines;
}

/** Returns, for example, "340 ms" or "1.2 s". */
export const formatLatency = (durationMs: number): string =>
  durationMs < 1000 ? `${durationMs} ms` : `${(durationMs / 1000).toFixed(1)} s`;

/** Orders text the same way in every locale. */
export function compareCodeUnits(first: string, second: string): number {
  return Number(first > second) - Number(first < second);
}

/** Such as "512 bytes", "3.4 KiB" or "1.2 MiB". */
export function formatByteCount(byteCount: number): string {
  if (byteCount < 1024) return formatCount(byteCount, "byte");
  return byteCount < 1024 ** 2 ? `${(byteCount / 1024).toFixed(1)} KiB` : `${(byteCount / 1024 ** 2).toFixed(1)} MiB`;
}
