import type { Scopes } from "../../src/domain/auth/scopes";
import { TAG_SCOPE_PATTERN, tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import { getScopeName, type Scope } from "../../src/domain/spend/scope";

export interface FreezeArguments {
  /** Never empty. */
  scopes: Scope[];
  reason?: string;
  /** Set if `scopes` is `all` because this word was expected to be a target and matches no scope. */
  unknownTarget?: string;
}

const MAX_TARGETS = 20;
const MIN_TYPO_LENGTH = 4;
const WORD_PATTERN = new RegExp(`${TAG_SCOPE_PATTERN.source}|(?:(?:key|agent|flow|token):\\s+)?[^\\s,]+`, "giu");
const SCOPE_KIND_PATTERN = /^(key|agent|flow|tag|token)$/i;
const SCOPE_PREFIX_PATTERN = /^(key|agent|flow|tag|token):./i;
const CONJUNCTION_PATTERN = /^(and|&|\+)$/i;
const REASON_PREFIX_PATTERN = /^[-–—:\s]+/;
// A reason is stored and shown in alerts, so it must not contain a PIN.
const PIN_LIKE_PATTERN = /\b\d{6,12}\b/g;

/** Whether the texts are equal after removing at most one character from each, which covers any single typing error. */
function isSimilar(a: string, b: string): boolean {
  const listVariants = (text: string): string[] =>
    Array.from({ length: text.length + 1 }, (_, index) => text.slice(0, index) + text.slice(index + 1));
  return Math.abs(a.length - b.length) <= 1 && listVariants(a).some((variant) => listVariants(b).includes(variant));
}

function isMistypedTarget(word: string, scopes: Scopes): boolean {
  if (SCOPE_PREFIX_PATTERN.test(word)) return true;
  const isSimilarTo = (scope: Scope): boolean => isSimilar(word.toLowerCase(), getScopeName(scope).toLowerCase());
  return word.length >= MIN_TYPO_LENGTH && scopes.listActive().some((scope) => scope !== "all" && isSimilarTo(scope));
}

/**
 * The leading words that name scopes are the targets, and the remaining text is the reason. An unknown first word, or
 * a mistyped target, selects `all`, because a typing error must not leave spending open.
 */
export function parseFreezeArguments(text: string, scopes: Scopes): FreezeArguments {
  const findScopes = (word: string): Scope[] =>
    [word, word.replace(/^@|[.!:;]+$/g, "")].flatMap((target) => scopes.findMatches(target));
  const words = [...text.matchAll(WORD_PATTERN)]
    .map(({ 0: source, index: offset }) => ({ word: tokenizeCommand(source).join(""), offset }))
    .filter(({ word }) => word !== "");

  const targets = new Set<Scope>();
  for (let index = 0; index < words.length; index++) {
    const { word, offset } = words[index]!;
    const nextWord = words[index + 1]?.word;
    if (targets.size > 0 && CONJUNCTION_PATTERN.test(word)) continue;
    const prefixedMatches = nextWord && SCOPE_KIND_PATTERN.test(word) ? findScopes(`${word}:${nextWord}`) : [];
    if (prefixedMatches.length > 0) index++;
    const matches = prefixedMatches.length > 0 ? prefixedMatches : findScopes(word);
    // In "coder-2 all night", "all" starts the reason.
    const startsReason = matches.length === 0 || (matches[0] === "all" && targets.size > 0 && nextWord !== undefined);
    if (startsReason) {
      const isUnknownTarget = targets.size === 0 || isMistypedTarget(word, scopes);
      const reasonText = text.slice(isUnknownTarget ? 0 : offset);
      const reason = reasonText.replace(REASON_PREFIX_PATTERN, "").replace(PIN_LIKE_PATTERN, "…") || undefined;
      if (!isUnknownTarget) return { scopes: [...targets], reason };
      return { scopes: ["all"], reason, unknownTarget: word.replace(PIN_LIKE_PATTERN, "…") };
    }
    for (const scope of matches) targets.add(scope);
  }
  return { scopes: targets.size === 0 || targets.size > MAX_TARGETS ? ["all"] : [...targets] };
}
