import { ADMIN, INITIATIVE_TRACKER } from "../../../contracts/common";
import type { PlanRequestOf } from "../../../contracts/plans";
import { SECOND_MS } from "../../../lib/clock";
import { formatDuration } from "../../../lib/duration";
import { formatTags } from "../../../contracts/tags";
import { createValidationError } from "../../../lib/errors";
import { type Agent, type AgentOptions, DEFAULT_AGENT_OPTIONS } from "../../auth/agents";
import type { StepContext } from "./context";
import { formatBoolean, formatChange } from "./format";

const RESERVED_NAMES = [ADMIN, INITIATIVE_TRACKER.toLowerCase(), "all"];

const OPTION_LABELS: Record<keyof AgentOptions, string> = {
  keepOutputLimit: "keep its own output limits, however much of the budget they hold",
  clampOutput: "lower its output limits to fit a cap",
  tags: "tags of its calls",
  topUpWaitSeconds: "wait at a cap for a top-up",
  allowedModels: "models that it may call",
};

const OPTION_NAMES = Object.keys(OPTION_LABELS) as (keyof AgentOptions)[];

function formatOption(options: Partial<AgentOptions>, name: keyof AgentOptions): string {
  if (name === "tags") return formatTags(options.tags ?? {}) || "none";
  const value = options[name];
  if (typeof value === "boolean") return formatBoolean(value);
  return typeof value === "number"
    ? `${value} s`
    : value?.map((pattern) => JSON.stringify(pattern)).join(", ") ?? "all";
}

function getAgent(name: string, { agents }: StepContext): Agent {
  const agent = agents.find(name);
  if (!agent) throw createValidationError("name", `no agent found with name "${name}"`);
  return agent;
}

/** Returns `before` overridden by `request`, and adds a line for each requested option. */
function mergeOptions(before: AgentOptions, request: Partial<AgentOptions>, { addLine }: StepContext): AgentOptions {
  let options = before;
  for (const name of OPTION_NAMES) {
    const value = request[name];
    if (value === undefined) continue;
    addLine(formatChange(`${OPTION_LABELS[name]} (${name})`, formatOption(before, name), formatOption(request, name)));
    options = { ...options, [name]: value };
  }
  return options;
}

export function addAgent(request: PlanRequestOf<"agent-add">, context: StepContext): void {
  const { transaction, agents } = context;
  if (RESERVED_NAMES.includes(request.name.toLowerCase()))
    throw createValidationError("name", `${request.name} is reserved`);
  if (agents.find(request.name))
    throw createValidationError(
      "name",
      `${request.name} already exists. To replace its token, run: purser agents rotate ${request.name}`,
    );

  const name = agents.findCanonicalName(request.name) ?? request.name;
  context.markModified(`agent ${name.toLowerCase()}`);
  context.addLine(`Add agent ${name}, with a new token that can spend under the caps`);
  context.tokens[name] = agents.add(transaction, name, mergeOptions(DEFAULT_AGENT_OPTIONS, request, context));
}

export function updateAgent(request: PlanRequestOf<"agent-update">, context: StepContext): void {
  const { transaction, agents } = context;
  const agent = getAgent(request.name, context);
  if (OPTION_NAMES.every((name) => request[name] === undefined))
    throw createValidationError(
      "clampOutput",
      "is required unless keepOutputLimit, topUpWaitSeconds, tags or allowedModels is set",
    );

  context.markModified(`agent ${agent.name.toLowerCase()}`);
  context.addLine(`Agent ${agent.name}`);
  agents.update(transaction, agent, mergeOptions(agent, request, context));
}

export function rotateAgent({ name, overlapSeconds = 0 }: PlanRequestOf<"agent-rotate">, context: StepContext): void {
  const agent = getAgent(name, context);
  const overlapMs = overlapSeconds * SECOND_MS;
  context.markModified(`agent ${agent.name.toLowerCase()}`);
  context.addLine(`Replace the token of agent ${agent.name}. Its options, caps and history are kept.`);
  context.addLine(
    `  The previous token stops working ${overlapMs === 0 ? "immediately" : `after ${formatDuration(overlapMs)}`}.`,
  );
  context.tokens[agent.name] = context.agents.rotate(context.transaction, agent, overlapMs);
}
