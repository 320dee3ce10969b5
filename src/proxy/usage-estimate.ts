import type { RequestCostProfile } from "../domain/pricing/request-cost-profile";
import type { ProxiedHold } from "../domain/spend/hold-calculator";

/** English averages about 4 bytes per token, and code and other scripts about 3. */
const ESTIMATED_BYTES_PER_TOKEN = 3;
/** Even heavily indented code stays below this, so a longer text has exceeded its token limit. */
const MAX_BYTES_PER_TOKEN = 6;

export const estimateTokens = (byteCount: number): number => Math.ceil(byteCount / ESTIMATED_BYTES_PER_TOKEN);

export const exceedsTokenLimit = (byteCount: number, tokenLimit: number): boolean =>
  byteCount > tokenLimit * MAX_BYTES_PER_TOKEN;

/** Assumes that the provider obeyed `tokenLimit`, unless the text is too long for that. */
export function estimateOutputTokens(contentBytes: number, tokenLimit: number): number {
  const tokenCount = estimateTokens(contentBytes);
  return exceedsTokenLimit(contentBytes, tokenLimit) ? tokenCount : Math.min(tokenCount, tokenLimit);
}

export function estimateInputTokens(profile: RequestCostProfile, hold: ProxiedHold): number {
  const heldTokens = hold.estimate.inputTokens;
  if (hold.hasExternalContent || hold.isInputCounted) return heldTokens;
  return Math.min(heldTokens, estimateTokens(profile.textBytes) + profile.mediaTokens + hold.storedTokens);
}
