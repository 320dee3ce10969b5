import { getKeyVariableName } from "../../config/environment";
import type { Settings } from "../../config/settings";
import type { Agents } from "../../domain/auth/agents";
import type { Pin } from "../../domain/auth/pin";
import type { Scopes } from "../../domain/auth/scopes";
import type { Prices } from "../../domain/pricing/prices";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Budgets } from "../../domain/spend/budgets";
import type { Calls } from "../../domain/spend/calls";
import type { Door, Doors } from "../../domain/spend/doors";
import type { Freezes } from "../../domain/spend/freezes";
import { describeCap } from "../../domain/spend/refusal";
import { isResidentScope } from "../../domain/spend/scope";
import { type Clock, DAY_MS } from "../../lib/clock";
import { isSameMachine } from "../../lib/host-name";
import { formatNanos, minBigInt, toNanos } from "../../lib/money";
import { sanitizeLine } from "../../lib/text";
import { formatDate } from "../../lib/time-zone";
import { getPricingCommand } from "../../operations/next-steps";
import { estimateClientHoldNanos, getCodingClient, type OutputLimitOptions } from "./client-holds";
import { createFailure, createWarning, type Finding, listProblemsOrPass } from "./finding";

export interface SpendCheckDependencies {
  settings: Pick<Settings, "timezone" | "machineId" | "keys" | "home" | "priceFeeds">;
  clock: Clock;
  pin: Pin;
  agents: Agents;
  scopes: Scopes;
  windows: BudgetWindows;
  budgets: Budgets;
  doors: Doors;
  prices: Prices;
  calls: Calls;
  freezes: Freezes;
}

/** The smallest hold that a typical call needs. `basis` names that call. */
interface RequiredHold {
  nanos: bigint;
  basis: string;
  keepsOutputLimit: boolean;
}

const DEFAULT_OPTIONS: OutputLimitOptions = { keepOutputLimit: false, clampOutput: false };
const RECENT_CALL_COUNT = 200;

const sortByAmount = (holds: RequiredHold[]): RequiredHold[] => holds.sort((a, b) => Number(a.nanos - b.nanos));

const getMedianHold = (holds: RequiredHold[]): RequiredHold | undefined => sortByAmount(holds)[holds.length >> 1];

function checkClock({ windows, settings }: SpendCheckDependencies): Finding[] {
  const { timeZone } = windows;
  const hourResetsAt = windows.getCurrent()[0]!.resetsAt!;
  return listProblemsOrPass(
    [
      (settings.timezone ?? timeZone) !== timeZone &&
        createWarning(
          "time",
          `purser.yaml has timezone ${settings.timezone}, but the database has ${timeZone}.`,
          `Run \`purser timezone ${settings.timezone}\`, or correct the file.`,
        ),
      windows.isAheadOfClock &&
        createWarning(
          "time",
          `The clock was set back, so no cap resets before ${formatDate(hourResetsAt, timeZone)}.`,
          `If the current time is correct, run \`purser timezone ${timeZone}\`.`,
        ),
    ],
    "time",
    `Windows follow ${timeZone}.`,
  );
}

function checkDoors({ doors, prices, settings, clock }: SpendCheckDependencies): Finding[] {
  const paidDoors = doors.listPaid();
  const liveDoors = doors.list().filter((door) => door.live);
  if (liveDoors.length === 0)
    return [createFailure("doors", "No door is live.", "Run `purser init`, or `purser go-live DOOR`.")];

  const machineProblems = paidDoors.map(
    ({ name, machineId }) =>
      !isSameMachine(machineId, settings.machineId) &&
      createFailure(
        "doors",
        `${name} went live on "${machineId}", and this is "${settings.machineId}".`,
        `Stop the other machine, then run \`purser go-live ${name}\`.`,
      ),
  );
  const keyProblems = paidDoors.map(
    ({ name, keyRef }) =>
      !settings.keys.has(getKeyVariableName(keyRef)) &&
      createFailure(
        "keys",
        `${name} has no key, so the proxy refuses its calls.`,
        `Put ${getKeyVariableName(keyRef)}=… in ${settings.home.envFile}, then run \`purser reload\`.`,
      ),
  );
  const priceProblems = paidDoors.map(({ name, freshnessSlaDays }) => {
    if (!prices.hasAny(name))
      return createFailure(
        "prices",
        `${name} has no approved price.`,
        `Run \`${getPricingCommand(settings, name)}\`, or \`purser init\`.`,
      );
    const staleCount = prices.listOlderThan(name, clock.now() - freshnessSlaDays * DAY_MS).length;
    return (
      staleCount > 0 &&
      createWarning("prices", `${staleCount} of ${name}'s prices are stale.`, "Run `purser prices renew`.")
    );
  });
  return [
    ...listProblemsOrPass(machineProblems, "doors", `Live: ${liveDoors.map(({ name }) => name).join(", ")}.`),
    ...listProblemsOrPass(keyProblems, "keys", "Each paid door has its key."),
    ...listProblemsOrPass(priceProblems, "prices", "Each paid door has fresh prices."),
  ];
}

/** The median over the approved models of `door`. */
async function estimateHoldFromPrices(
  prices: Prices,
  door: Door,
  options: OutputLimitOptions,
): Promise<RequiredHold | undefined> {
  const holds: RequiredHold[] = [];
  for (const { modelId } of prices.listOlderThan(door.name, Number.MAX_SAFE_INTEGER)) {
    const nanos = await estimateClientHoldNanos(prices, door, modelId, options);
    const basis = `a call from ${getCodingClient(door).name} to ${modelId} on ${door.name}`;
    if (nanos !== undefined) holds.push({ nanos, basis, keepsOutputLimit: options.keepOutputLimit });
  }
  return getMedianHold(holds);
}

/**
 * The median over the agent's recent calls at `door` or, if it has made no call at all, over the approved models.
 * `holdsFromPrices` caches the latter, which is the same for all agents with the same options.
 */
async function estimateRequiredHold(
  { calls, prices }: SpendCheckDependencies,
  door: Door,
  agent: (OutputLimitOptions & { name: string }) | undefined,
  holdsFromPrices: Map<string, RequiredHold | undefined>,
): Promise<RequiredHold | undefined> {
  const options = agent ?? DEFAULT_OPTIONS;
  const keepsOutputLimit = options.keepOutputLimit;
  const recentCalls = (await calls.list({ limit: RECENT_CALL_COUNT, agent: agent?.name })).filter(
    ({ reserveUsd }) => reserveUsd > 0,
  );
  if (recentCalls.length === 0) {
    const key = `${door.name} ${keepsOutputLimit} ${options.clampOutput}`;
    if (!holdsFromPrices.has(key)) holdsFromPrices.set(key, await estimateHoldFromPrices(prices, door, options));
    return holdsFromPrices.get(key);
  }
  const holds: RequiredHold[] = [];
  for (const { modelId, reserveUsd, httpStatus } of recentCalls.filter((call) => call.door === door.name)) {
    // The proxy would have lowered a large hold under a smaller budget. It cannot lower a declared one.
    const canBeLowered = httpStatus !== null && !keepsOutputLimit;
    const loweredNanos = canBeLowered ? await estimateClientHoldNanos(prices, door, modelId, options) : undefined;
    const nanos = minBigInt(toNanos(reserveUsd), loweredNanos ?? toNanos(reserveUsd));
    holds.push({ nanos, basis: `a recent call to ${modelId} on ${door.name}`, keepsOutputLimit });
  }
  return getMedianHold(holds);
}

/** Warns of each cap that is below what one of its agents needs at one of its doors. */
async function checkCapSizes(dependencies: SpendCheckDependencies): Promise<Finding[]> {
  const { agents, budgets, doors, scopes } = dependencies;
  const agentList = agents.list();
  const holdsByScope = new Map<string, RequiredHold[]>();
  const holdsFromPrices = new Map<string, RequiredHold | undefined>();
  for (const agent of agentList.length > 0 ? agentList : [undefined]) {
    for (const door of doors.listPaid()) {
      const hold = await estimateRequiredHold(dependencies, door, agent, holdsFromPrices);
      if (!hold) continue;
      for (const scope of ["all", `key:${door.keyRef}`, ...(agent ? [`agent:${agent.name}`] : [])])
        holdsByScope.set(scope, [...(holdsByScope.get(scope) ?? []), hold]);
    }
  }
  return budgets.listCapped(scopes.listActive().filter(isResidentScope)).flatMap((cap) => {
    const hold = sortByAmount(holdsByScope.get(cap.scope) ?? []).at(-1);
    if (!hold || cap.capNanos >= hold.nanos) return [];
    const alternative = hold.keepsOutputLimit ? "turn off the agent's keepOutputLimit" : "use a cheaper model";
    return createWarning(
      "caps",
      `The ${describeCap(cap)} is below the ${formatNanos(hold.nanos)} that ${sanitizeLine(hold.basis)} could cost, so such calls are refused.`,
      `Raise it with \`purser cap ${cap.scope} ${cap.window.name} AMOUNT\`, or ${alternative}.`,
    );
  });
}

async function checkCaps(dependencies: SpendCheckDependencies): Promise<Finding[]> {
  const { budgets, doors, freezes } = dependencies;
  const isUncapped =
    !budgets.hasCap("all") &&
    (doors.listPaid().length === 0 || doors.listPaid().some(({ keyRef }) => !budgets.hasCap(`key:${keyRef}`)));
  return listProblemsOrPass(
    [
      isUncapped &&
        createFailure("caps", "A paid call requires an overall cap or a cap on its key.", "Run `purser cap daily 10`."),
      ...(await checkCapSizes(dependencies)),
      ...freezes
        .list()
        .map(({ scope }) =>
          createWarning("caps", `${scope} is frozen.`, `Run \`purser unfreeze ${scope}\` when you are ready.`),
        ),
    ],
    "caps",
    "Every paid door is under a cap that fits a typical call.",
  );
}

export async function checkSpendSetup(dependencies: SpendCheckDependencies): Promise<Finding[]> {
  const agents = dependencies.agents.list();
  return [
    ...listProblemsOrPass(
      [!dependencies.pin.isSet && createFailure("pin", "No PIN is set.", "Run `purser pin set`.")],
      "pin",
      "A PIN is set.",
    ),
    ...checkClock(dependencies),
    ...checkDoors(dependencies),
    ...(await checkCaps(dependencies)),
    ...listProblemsOrPass(
      [agents.length === 0 && createWarning("agents", "There is no agent.", "Run `purser agents add NAME`.")],
      "agents",
      agents.map(({ name }) => name).join(", "),
    ),
  ];
}
