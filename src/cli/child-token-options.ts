import type { Command } from "commander";
import { parseTagPairs } from "../contracts/tags";
import { type CreateTokenInput, MAX_TOKEN_TTL_SECONDS } from "../contracts/tokens";
import { parseDurationSeconds } from "../lib/duration";
import { MAX_USD } from "../lib/money";
import { parseUsdInput } from "../lib/usd-input";

export interface ChildTokenFlags {
  budget?: string;
  tag?: string[];
  ttl?: string;
}

export function addChildTokenOptions(command: Command): Command {
  return command
    .option("--budget <usd>", "the most that the token may spend, beside the caps")
    .option("--tag <key=value>", "tag its calls; may be repeated", (pair, pairs: string[] = []) => [...pairs, pair])
    .option("--ttl <duration>", "when the token expires, such as 90m or 7d (default: 24h)");
}

export function buildTokenRequest({ budget, tag, ttl }: ChildTokenFlags, agent: string | undefined): CreateTokenInput {
  return {
    agent,
    budgetUsd: budget === undefined ? MAX_USD : parseUsdInput(budget, "--budget"),
    tags: tag && parseTagPairs(tag, "--tag"),
    ttlSeconds:
      ttl === undefined ? undefined : parseDurationSeconds(ttl, "--ttl", { min: 1, max: MAX_TOKEN_TTL_SECONDS }),
  };
}
