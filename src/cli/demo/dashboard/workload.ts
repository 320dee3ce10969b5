// A small company's agents. The prices are examples.
import type { PlanInput, PlanStepInput } from "../../../contracts/plans";
import { DAY_MS } from "../../../lib/clock";

export interface AgentProfile {
  agent: string;
  door: string;
  modelId: string;
  /** The average over the day. */
  callsPerHour: number;
  inputTokens: number;
  outputTokens: number;
  /** The share of the input that is read from the prompt cache. */
  cachedShare: number;
  /** Whether it works for customers, during office hours. */
  servesCustomers?: boolean;
}

const [SONNET, HAIKU] = ["claude-3-5-sonnet-20240620", "claude-3-haiku-20240307"];

// prettier-ignore
export const AGENT_PROFILES: readonly AgentProfile[] = [
  { agent: "support", door: "openai", modelId: "gpt-4o", callsPerHour: 3, inputTokens: 9000, outputTokens: 700, cachedShare: 0.3, servesCustomers: true },
  { agent: "support", door: "openai", modelId: "gpt-4o-mini", callsPerHour: 1.5, inputTokens: 6000, outputTokens: 400, cachedShare: 0, servesCustomers: true },
  { agent: "coder", door: "anthropic", modelId: SONNET, callsPerHour: 2.5, inputTokens: 90_000, outputTokens: 1400, cachedShare: 0.88 },
  { agent: "researcher", door: "gemini", modelId: "gemini-1.5-pro", callsPerHour: 0.6, inputTokens: 40_000, outputTokens: 2500, cachedShare: 0 },
  { agent: "writer", door: "anthropic", modelId: SONNET, callsPerHour: 0.6, inputTokens: 12_000, outputTokens: 3000, cachedShare: 0.4, servesCustomers: true },
  { agent: "triage", door: "anthropic", modelId: HAIKU, callsPerHour: 1.5, inputTokens: 24_000, outputTokens: 600, cachedShare: 0.5 },
];

/** A customer's frequency in this list is its share of the calls. */
export const CUSTOMERS = ["acme", "acme", "acme", "globex", "globex", "initech", "initech", "umbrella", "hooli"];

export const DOOR_NAMES = [...new Set(AGENT_PROFILES.map(({ door }) => door))];

/** A price list in LiteLLM's format, in which two prices differ from the approved ones. */
export const OBSERVED_PRICE_LIST = Object.fromEntries(
  (
    [
      ["gpt-4o", "openai", 2.5, 10],
      ["gpt-4-turbo", "openai", 10, 30],
      ["gpt-3.5-turbo", "openai", 0.5, 1.5],
      ["claude-3-opus-20240229", "anthropic", 15, 75],
    ] as const
  ).map(([modelId, provider, inPerMtok, outPerMtok]) => [
    modelId,
    {
      litellm_provider: provider,
      mode: "chat",
      input_cost_per_token: inPerMtok / 1e6,
      output_cost_per_token: outPerMtok / 1e6,
      max_output_tokens: 4096,
    },
  ]),
);

export function buildSetupPlan(now: number): PlanInput {
  const pointsByDoor = {
    openai: [
      { modelId: "gpt-4o", inPerMtok: 5, cachedInPerMtok: 2.5, outPerMtok: 15 },
      { modelId: "gpt-4o-mini", inPerMtok: 0.15, outPerMtok: 0.6 },
      // It becomes stale during the generated month.
      { modelId: "gpt-3.5-turbo", inPerMtok: 1.5, outPerMtok: 2, asOf: now - 40 * DAY_MS },
    ],
    anthropic: [
      { modelId: SONNET, inPerMtok: 3, cachedInPerMtok: 0.3, outPerMtok: 15 },
      { modelId: HAIKU, inPerMtok: 0.25, cachedInPerMtok: 0.03, outPerMtok: 1.25 },
    ],
    gemini: [{ modelId: "gemini-1.5-pro", inPerMtok: 3.5, outPerMtok: 10.5 }],
  };
  const agentNames = new Set(AGENT_PROFILES.map(({ agent }) => agent));
  const steps: PlanStepInput[] = [
    ...Object.entries(pointsByDoor).flatMap(([door, points]): PlanStepInput[] => [
      { action: "go-live", door },
      { action: "price-set", door, points, freshnessSlaDays: 60 },
    ]),
    ...[...agentNames].map((name): PlanStepInput => ({ action: "agent-add", name })),
    { action: "caps-adjust", scope: "all", dailyCapUsd: 40, monthlyCapUsd: 700 },
    { action: "caps-adjust", scope: "agent:coder", dailyCapUsd: 22 },
    { action: "caps-adjust", scope: "agent:support", dailyCapUsd: 12, monthlyCapUsd: 250 },
    { action: "caps-adjust", scope: "agent:researcher", dailyCapUsd: 6 },
    { action: "caps-adjust", scope: "tag:customer=*", monthlyCapUsd: 120 },
  ];
  return { action: "batch", steps };
}
