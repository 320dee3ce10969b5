import { z } from "zod";
import { botTokenSchema, secretSchema } from "../../config/environment";
import { type FileSettings, priceFeedSchema } from "../../config/settings-schema";
import { nameSchema } from "../../contracts/common";
import type { PlanStepInput } from "../../contracts/plans";
import { parsePriceArguments } from "../../domain/plans/argument-parsers";
import { createValidationError, parseInput } from "../../lib/errors";
import { parseUsdInput } from "../../lib/usd-input";
import { PUBLIC_FEEDS } from "../../reporting/price-feeds/public-feeds";
import { parseClientChoice } from "../agent-settings";

export interface InitFlags {
  key?: string[];
  botToken?: string;
  daily?: string;
  monthly?: string;
  agent?: string[];
  agentDaily?: string[];
  client?: string[];
  full?: boolean;
  webSearch?: boolean;
  publicFeeds?: boolean;
  feed?: string[];
  price?: string[];
  pair?: boolean;
  yes?: boolean;
}

export type PriceSetStep = Extract<PlanStepInput, { action: "price-set" }>;

/** The requested setup. An absent field leaves the current value unchanged. */
export interface InitAnswers {
  /** Provider keys to save, by door. */
  keys: Map<string, string>;
  botToken?: string;
  dailyCapUsd?: number;
  monthlyCapUsd?: number;
  agents: string[];
  /** By agent name in lower case. Null if the operator chose no cap. */
  agentDailyCapsUsd: Record<string, number | null>;
  /** By agent name in lower case: what `parseClientChoice` accepts, or null for every client. */
  agentClients: Record<string, string | null>;
  webSearch?: boolean;
  feeds?: FileSettings["priceFeeds"];
  prices: PriceSetStep[];
}

function parseField<Schema extends z.ZodTypeAny>(field: string, schema: Schema, value: unknown): z.output<Schema> {
  return parseInput(z.object({ [field]: schema }), { [field]: value })[field];
}

export const parseKey = (input: string): string => parseField("key", secretSchema, input.trim());
export const parseBotToken = (input: string): string => parseField("bot token", botTokenSchema, input.trim());
export const parseAgents = (input: string): string[] =>
  (input.match(/[^\s,;]+/g) ?? []).map((name) => parseField(`agent "${name}"`, nameSchema, name));

function splitAssignment(flag: string, input: string, example: string): [string, string] {
  const [, name, value] = /^([^=]+)=(.+)$/.exec(input) ?? [];
  if (name === undefined || value === undefined) throw createValidationError(flag, `expected the format ${example}`);
  return [name.trim().toLowerCase(), value];
}

export function parseFlags(flags: InitFlags, doors: FileSettings["doors"]): InitAnswers {
  const keys = (flags.key ?? []).map((input): [string, string] => {
    const [door, key] = splitAssignment("--key", input, "openai=KEY");
    if (!doors.has(door))
      throw createValidationError("--key", `the door must be one of ${[...doors.keys()].join(", ")}`);
    return [door, parseKey(key)];
  });
  const feeds = (flags.feed ?? []).map((input) => {
    const [format, url] = splitAssignment("--feed", input, "litellm=URL");
    return parseField("--feed", priceFeedSchema, { format, url });
  });
  if (flags.publicFeeds) feeds.push(...PUBLIC_FEEDS);

  const agentCaps = (flags.agentDaily ?? []).map((input) => {
    const [agent, amount] = splitAssignment("--agent-daily", input, "scout=2");
    return [agent, parseUsdInput(amount, "--agent-daily")] as const;
  });
  const agentClients = (flags.client ?? []).map((input) => splitAssignment("--client", input, "coder=claude"));
  for (const [, client] of agentClients) parseClientChoice(client, [...doors.keys()]);

  return {
    keys: new Map(keys),
    agentDailyCapsUsd: Object.fromEntries(agentCaps),
    agentClients: Object.fromEntries(agentClients),
    botToken: flags.botToken === undefined ? undefined : parseBotToken(flags.botToken),
    dailyCapUsd: flags.daily === undefined ? undefined : parseUsdInput(flags.daily, "--daily"),
    monthlyCapUsd: flags.monthly === undefined ? undefined : parseUsdInput(flags.monthly, "--monthly"),
    agents: (flags.agent ?? []).flatMap(parseAgents),
    webSearch: flags.webSearch,
    feeds: feeds.length > 0 ? feeds : undefined,
    prices: (flags.price ?? []).map(parsePriceArguments),
  };
}

/** An agent may be named `constructor`, so only own properties count. */
export const getAgentAnswer = <Value>(answersByAgent: Record<string, Value>, agent: string): Value | undefined =>
  Object.hasOwn(answersByAgent, agent.toLowerCase()) ? answersByAgent[agent.toLowerCase()] : undefined;

/** Throws if a flag refers to an agent that is neither in `answers` nor among `existingAgents`, which are in lower case. */
export function assertKnownAgents(answers: InitAnswers, existingAgents: string[]): void {
  const knownAgents = [...existingAgents, ...answers.agents.map((name) => name.toLowerCase())];
  const answersByFlag = { "--agent-daily": answers.agentDailyCapsUsd, "--client": answers.agentClients };
  for (const [flag, answersByAgent] of Object.entries(answersByFlag)) {
    const unknownAgent = Object.keys(answersByAgent).find((name) => !knownAgents.includes(name));
    if (unknownAgent)
      throw createValidationError(flag, `no agent found with name "${unknownAgent}". Add it with --agent.`);
  }
}

/** Each answer that `later` has replaces that of `earlier`. */
export function mergeAnswers(earlier: InitAnswers, later: InitAnswers): InitAnswers {
  return {
    ...earlier,
    ...Object.fromEntries(Object.entries(later).filter(([, value]) => value !== undefined)),
    keys: new Map([...earlier.keys, ...later.keys]),
    agents: [...earlier.agents, ...later.agents],
    agentDailyCapsUsd: { ...earlier.agentDailyCapsUsd, ...later.agentDailyCapsUsd },
    agentClients: { ...earlier.agentClients, ...later.agentClients },
    prices: later.prices.length > 0 ? later.prices : earlier.prices,
  };
}
