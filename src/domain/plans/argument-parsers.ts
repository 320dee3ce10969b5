import type { PlanStepInput } from "../../contracts/plans";
import { createValidationError } from "../../lib/errors";
import { sanitizeLine } from "../../lib/text";
import { parseUsdInput } from "../../lib/usd-input";
import type { WindowName } from "../spend/budget-windows";

type StepInput<Action extends PlanStepInput["action"]> = Extract<PlanStepInput, { action: Action }>;

const WINDOWS_BY_KEYWORD = new Map<string, WindowName>([
  ["hourly", "hourly"],
  ["hour", "hourly"],
  ["daily", "daily"],
  ["day", "daily"],
  ["weekly", "weekly"],
  ["week", "weekly"],
  ["monthly", "monthly"],
  ["month", "monthly"],
  ["lifetime", "lifetime"],
  ["total", "lifetime"],
]);
const NO_CAP_PATTERN = /^(none|off|null|remove)$/i;
const STOP_WORD_PATTERN = /^(per|for|to|on|usd|us\$|\$|dollars?|bucks|=|\/)$/i;
const AMOUNT_PATTERN = /^(us\$|usd|[-+\p{Sc}]){0,3}[.,']*\d[\d.,']*(usd|dollars?|\p{Sc})?$/iu;
// "a" is a stop word only in a phrase such as "10 a day". Elsewhere it may be an agent's name.
const ARTICLE_BEFORE_WINDOW_PATTERN = /(?<=[\d$]|usd|dollars|bucks)\s+an?\s+(?=(hour|day|week|month)\b)/gi;
const OUTPUT_LIMIT_PATTERN = /\smax(?:[ -]?out(?:put)?)?[\s=:]+(\d{1,3}(?:[,.']\d{3})+|\d+)$/i;

/** Normalises Unicode spaces, and removes the quotation marks and format characters that phone keyboards insert. */
const normalizeInput = (text: string): string => text.normalize("NFKC").replace(/[\p{Cf}"“”„«»‘’`]/gu, "");

/** Such as `tag:customer=acme`. A value with spaces is quoted, alone or with the whole scope. */
export const TAG_SCOPE_PATTERN =
  /(?<![^\s,])(["“„«]tag:[^"“”«»]*["“”»]|tag:\s*[^\s=]+=(?:["“„«][^"“”«»]*["“”»]|\S*[^\s,]))/iu;

/** Applies `splitWords` to the text around each tag scope, since any character can be part of a tag's value. */
function splitAroundTagScopes(text: string, splitWords: (part: string) => string[]): string[] {
  return text
    .split(TAG_SCOPE_PATTERN)
    .flatMap((part, index) =>
      index % 2 === 0 ? splitWords(part) : part.replace(/^["“„«]?([^=]*=)["“„«]?(.*?)["“”»]?$/su, "$1$2"),
    );
}

/** Joins a shell's arguments into the text of a command, so that a tag scope with spaces stays one word. */
export function joinArguments(words: readonly string[]): string {
  return words.map((word) => (/^tag:[^"]*\s[^"]*$/i.test(word) ? `"${word}"` : word)).join(" ");
}

/** Splits `text` into words, without quotation marks or the leading dashes of a flag. "1 000" stays one word. */
export function tokenizeCommand(text: string): string[] {
  return splitAroundTagScopes(text, splitIntoWords);
}

function splitIntoWords(text: string): string[] {
  return normalizeInput(text)
    .replace(/(?<=(?:^|[\s$])\d{1,3}) (?=\d{3}\b)/g, "'")
    .replace(/\b(key|agent|flow|token):\s+/gi, "$1:")
    .split(/\s+/)
    .map((word) => word.replace(/^(--|—|–)(?=\p{L})|^'|'$/gu, ""))
    .filter((word) => word !== "");
}

function getSingleTarget(words: string[], example: string): string | undefined {
  if (words.length > 1)
    throw createValidationError(
      "scope",
      `"${sanitizeLine(words.join(" "), 100)}" is not a single name. For example: ${example}`,
    );
  return words[0];
}

/** Parses text such as `daily 10`, `scout $2,50 a day` or `key:openai monthly none`. The scope defaults to `all`. */
export function parseCapArguments(text: string): StepInput<"caps-adjust"> {
  const example = "daily 10, or scout daily 2.50 monthly 40, or tag:customer=* weekly 5";
  const windows: WindowName[] = [];
  const amounts: (number | null)[] = [];
  const targetWords: string[] = [];
  const splitCapWords = (part: string): string[] =>
    splitIntoWords(
      normalizeInput(part)
        .replace(/[/=]|(?<=ly|lifetime):/gi, " ")
        .replace(ARTICLE_BEFORE_WINDOW_PATTERN, " "),
    ).flatMap((word) => word.replace(/[,;]$/, "") || []);
  for (const word of splitAroundTagScopes(text, splitCapWords)) {
    const window = WINDOWS_BY_KEYWORD.get(word.toLowerCase().replace(/:$/, ""));
    if (window) windows.push(window);
    else if (NO_CAP_PATTERN.test(word)) amounts.push(null);
    else if (AMOUNT_PATTERN.test(word)) amounts.push(parseUsdInput(word));
    else if (!STOP_WORD_PATTERN.test(word)) targetWords.push(word);
  }
  if (windows.length === 0 || windows.length !== amounts.length || new Set(windows).size < windows.length) {
    throw createValidationError(
      "cap",
      `give one amount for each of hourly, daily, weekly, monthly or lifetime. For example: ${example}`,
    );
  }
  const caps = Object.fromEntries(windows.map((window, index) => [`${window}CapUsd`, amounts[index]]));
  return { action: "caps-adjust", scope: getSingleTarget(targetWords, example) ?? "all", ...caps };
}

/** Parses text such as `5`, `$2,50 scout` or `scout 5 usd`. */
export function parseTopUpArguments(text: string): StepInput<"top-up"> {
  const example = "5, or 2.50 scout";
  const words = tokenizeCommand(text).filter((word) => !STOP_WORD_PATTERN.test(word));
  const [amount, extraAmount] = words.filter((word) => AMOUNT_PATTERN.test(word));
  if (amount === undefined || extraAmount !== undefined)
    throw createValidationError("amount", `give one amount in US dollars. For example: ${example}`);
  return {
    action: "top-up",
    amountUsd: parseUsdInput(amount),
    scope: getSingleTarget(
      words.filter((word) => word !== amount),
      example,
    ),
  };
}

/** Parses dollars per million tokens. In a rate such as 3.125, the separator is always decimal, not a thousands separator. */
export function parseRateInput(text: string, field: string): number {
  return parseUsdInput(text.replace(/(?<=^\D*\d+[.,]\d{3})(?=\D*$)/, "0"), field);
}

/** Parses `DOOR MODEL IN OUT [CACHED] [max TOKENS]`: dollars per million tokens, and the model's output limit. */
export function parsePriceArguments(text: string): StepInput<"price-set"> {
  const normalizedText = normalizeInput(text).trim();
  const limitMatch = OUTPUT_LIMIT_PATTERN.exec(normalizedText);
  const [door, modelId, ...rateWords] = normalizedText.slice(0, limitMatch?.index).split(/\s+/);
  const rates = rateWords
    .flatMap((word) => word.split("/"))
    .filter((word) => word !== "" && !STOP_WORD_PATTERN.test(word));
  if (!door || !modelId || rates.length < 2 || rates.length > 3) {
    throw createValidationError(
      "price",
      "give a door, a model, then input and output (and cached input) in dollars per million tokens. " +
        "For example: openai gpt-4o 2.50 10, or with its output limit: openai gpt-4o 2.50 10 max 4096",
    );
  }
  const [inPerMtok, outPerMtok, cachedInPerMtok] = rates.map((rate) => parseRateInput(rate.replace(/,$/, ""), "price"));
  const point = { modelId, inPerMtok: inPerMtok!, outPerMtok, cachedInPerMtok };
  const maxOutputTokens = limitMatch && Number(limitMatch[1]!.replace(/\D/g, ""));
  return { action: "price-set", door, points: [maxOutputTokens === null ? point : { ...point, maxOutputTokens }] };
}
