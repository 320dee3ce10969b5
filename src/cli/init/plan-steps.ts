import type { PlanStepInput } from "../../contracts/plans";
import { isSameMachine } from "../../lib/host-name";
import { getAgentAnswer, type InitAnswers } from "./answers";
import type { CurrentSetup } from "./current-setup";

// One web search can add 100,000 input tokens to a call.
const TOOL_ALLOWANCE_USD = 0.5;

/** The doors that are to be live. A door that the operator disabled is included only if `answers` has a key for it. */
export function listDoorsToEnable(answers: InitAnswers, current: CurrentSetup): CurrentSetup["doors"] {
  const pricedDoors = new Set(answers.prices.map(({ door }) => door.toLowerCase()));
  return current.doors.filter(
    ({ name, live, hasKey, machineId }) =>
      live || answers.keys.has(name) || ((hasKey || pricedDoors.has(name)) && machineId === null),
  );
}

/** The agents of `answers` that do not exist, without duplicates. */
export function listNewAgents(answers: InitAnswers, current: CurrentSetup): string[] {
  return answers.agents.filter(
    (name, index) =>
      ![...current.agents, ...answers.agents.slice(0, index)].some(
        (other) => other.toLowerCase() === name.toLowerCase(),
      ),
  );
}

/** The steps that change `current` to match `answers`. Caps are last, so they are printed next to the PIN prompt. */
export function buildPlanSteps(answers: InitAnswers, current: CurrentSetup, doorsToPromote: string[]): PlanStepInput[] {
  const goLiveSteps = listDoorsToEnable(answers, current).flatMap((door): PlanStepInput[] => {
    const allowsTools = answers.webSearch === true && !door.free && door.toolAllowanceUsd === null;
    // Only `purser go-live` moves a door from another machine, because that machine may still be spending.
    if (door.live && (!allowsTools || !isSameMachine(door.machineId, current.machineId))) return [];
    return [{ action: "go-live", door: door.name, toolAllowanceUsd: allowsTools ? TOOL_ALLOWANCE_USD : undefined }];
  });
  const agentCapSteps = Object.entries(answers.agentDailyCapsUsd)
    .filter(([name, capUsd]) => capUsd !== null && capUsd !== getAgentAnswer(current.agentDailyCapsUsd, name))
    .map(([name, dailyCapUsd]): PlanStepInput => ({ action: "caps-adjust", scope: `agent:${name}`, dailyCapUsd }));
  const getChangedCap = (cap: "dailyCapUsd" | "monthlyCapUsd"): number | undefined =>
    answers[cap] === current[cap] ? undefined : answers[cap];
  const caps = { dailyCapUsd: getChangedCap("dailyCapUsd"), monthlyCapUsd: getChangedCap("monthlyCapUsd") };

  return [
    ...doorsToPromote.map((door): PlanStepInput => ({ action: "price-promote", door })),
    ...answers.prices.map((price) => ({ ...price, keepKnown: true })),
    ...goLiveSteps,
    ...listNewAgents(answers, current).map((name): PlanStepInput => ({ action: "agent-add", name })),
    ...agentCapSteps,
    ...((caps.dailyCapUsd ?? caps.monthlyCapUsd) === undefined
      ? []
      : [{ action: "caps-adjust", scope: "all", ...caps } as const]),
  ];
}
