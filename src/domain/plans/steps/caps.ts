import type { PlanRequestOf } from "../../../contracts/plans";
import { createValidationError } from "../../../lib/errors";
import { formatExactNanos, formatNanos, maxBigInt, toNanos } from "../../../lib/money";
import { formatInlineList } from "../../../lib/text";
import { formatCapName, formatCapReset, formatScope } from "../../alerts/templates/operator-terms";
import { WINDOW_NAMES, type WindowName } from "../../spend/budget-windows";
import { type CappedBudgetUsage, getCommittedNanos, getRemainingNanos } from "../../spend/budgets";
import { describeCap } from "../../spend/refusal";
import { isResidentScope, isTagScope, isWildcardScope, parseTagScope, type Scope } from "../../spend/scope";
import type { CounterKey } from "../../spend/tag-counters";
import type { StepContext } from "./context";
import { formatChange } from "./format";

/** The new caps are calculated at render time, so that spend between the rendering and the commit cannot raise them. */
export interface TopUpStep {
  action: "top-up";
  amountUsd: number;
  raises: { scope: Scope; window: WindowName; capNanos: string }[];
}

const MAX_LISTED_FREEZES = 20;
const MAX_TOPPED_UP_TAGS = 50;

const formatCap = (capNanos: bigint | null): string => (capNanos === null ? "none" : formatExactNanos(capNanos));

/** The running totals that must exist before `request` is committed. */
export function listRequiredCounters(request: PlanRequestOf<"caps-adjust">): CounterKey[] {
  const { scope } = request;
  if (!isTagScope(scope)) return [];
  const cappedWindows = WINDOW_NAMES.filter((name) => typeof request[`${name}CapUsd`] === "number");
  return cappedWindows.map((window) => ({ tagKey: parseTagScope(scope).key, window }));
}

export function adjustCaps(request: PlanRequestOf<"caps-adjust">, context: StepContext): void {
  const { transaction, scopes, windows, budgets, capAlerts, addLine } = context;
  const scope = scopes.resolve(request.scope);
  const requestedWindows = windows.getCurrent().filter(({ name }) => request[`${name}CapUsd`] !== undefined);
  if (requestedWindows.length === 0)
    throw createValidationError(
      "dailyCapUsd",
      "is required unless hourlyCapUsd, weeklyCapUsd, monthlyCapUsd or lifetimeCapUsd is set",
    );

  addLine(
    scope === "all"
      ? "Overall caps"
      : `Caps of ${formatScope(scope)}${isWildcardScope(scope) ? ", for each value" : ""}`,
  );
  for (const window of requestedWindows) {
    const capUsd = request[`${window.name}CapUsd`] ?? null;
    const capNanos = capUsd === null ? null : toNanos(capUsd);
    const before = budgets.getUsage(scope, window);
    context.markModified(`cap ${scope} ${window.name}`);
    const baseCapNanos = before.capNanos && before.capNanos - before.topUpNanos;
    const topUpNote = before.topUpNanos > 0n ? `, and its top-up of ${formatNanos(before.topUpNanos)} ends` : "";
    if (capNanos !== before.capNanos) capAlerts.reset(transaction, scope, window.name);
    budgets.setCap(transaction, scope, window.name, capNanos);
    // A tag value without a cap of its own has its wildcard's.
    const after = budgets.getUsage(scope, window);
    addLine(formatChange(`${window.name} cap`, formatCap(baseCapNanos), formatCap(after.capNanos)) + topUpNote);
  }
}

/** The scopes that a top-up without a scope considers. A tag is among them only if its cap has refused a call. */
function listTopUpCandidates({ budgets, capAlerts, scopes }: StepContext): Scope[] {
  const tagScopes = capAlerts.listRefusedTagScopes().slice(0, MAX_TOPPED_UP_TAGS);
  for (const scope of tagScopes) budgets.prefetch(scope);
  return [...scopes.listActive().filter(isResidentScope), ...tagScopes];
}

/** The caps that a top-up raises. Each has less than `amountNanos` remaining. */
function listCapsToRaise(scope: Scope | undefined, amountNanos: bigint, context: StepContext): CappedBudgetUsage[] {
  const { budgets, capAlerts } = context;
  const candidateScopes = scope ? [scope] : listTopUpCandidates(context);
  const insufficientCaps = budgets.listCapped(candidateScopes).filter((cap) => getRemainingNanos(cap) < amountNanos);
  if (scope) return insufficientCaps;

  // A scope without spend, or with a zero cap that has refused no call, blocks nothing and is not raised.
  const blockedScopes = new Set(
    insufficientCaps
      .filter((cap) => capAlerts.hasRefused(cap) || (cap.capNanos > 0n && getRemainingNanos(cap) <= 0n))
      .map((cap) => cap.scope),
  );
  const isShared = (cap: CappedBudgetUsage): boolean =>
    cap.scope === "all" || (cap.scope.startsWith("key:") && getCommittedNanos(cap) > 0n);
  const blockingCaps = insufficientCaps.filter(
    (cap) => isShared(cap) || (blockedScopes.size > 0 ? blockedScopes.has(cap.scope) : getCommittedNanos(cap) > 0n),
  );
  // Before any spend, each cap that is below the amount would block it.
  return blockingCaps.length > 0 ? blockingCaps : insufficientCaps.filter((cap) => cap.capNanos > 0n);
}

export function resolveTopUp({ amountUsd, scope: target }: PlanRequestOf<"top-up">, context: StepContext): TopUpStep {
  const amountNanos = toNanos(amountUsd);
  const scope = target === undefined ? undefined : context.scopes.resolve(target);
  if (scope && isWildcardScope(scope))
    throw createValidationError(
      "scope",
      `${scope} has a cap for each value. Name the value to top up, or change the cap.`,
    );
  const caps = listCapsToRaise(scope, amountNanos, context);
  if (caps.length === 0) {
    throw createValidationError(
      "amountUsd",
      `no cap${scope ? ` of ${scope}` : ""} needs a top-up: each has at least ${formatNanos(amountNanos)} left`,
    );
  }
  const raises = caps.map((cap) => ({
    scope: cap.scope,
    window: cap.window.name,
    capNanos: String(getCommittedNanos(cap) + amountNanos),
  }));
  return { action: "top-up", amountUsd, raises };
}

export function applyTopUp({ amountUsd, raises }: TopUpStep, context: StepContext): void {
  const { transaction, budgets, windows, capAlerts, freezes, addLine } = context;
  const amountNanos = toNanos(amountUsd);
  addLine(`Top up, so that ${formatExactNanos(amountNanos)} is left to spend`);
  for (const { scope, window: windowName, capNanos } of raises) {
    const window = windows.advance(transaction).find(({ name }) => name === windowName)!;
    const [cap] = budgets.listCapped([scope], [window]);
    if (!cap) throw createValidationError("scope", `${scope} has no ${windowName} cap`);
    context.markModified(`cap ${scope} ${windowName}`);
    context.addPrecondition(`${windowName} window ${window.serial} ${window.resetsAt}`);
    const change = formatChange(formatCapName(scope, windowName), formatCap(cap.capNanos), formatCap(BigInt(capNanos)));
    const duration =
      window.resetsAt === null ? "permanently" : `until it ${formatCapReset(window.resetsAt, windows.timeZone)}`;
    addLine(`${change}, ${duration}`);
    capAlerts.reset(transaction, scope, windowName);
    budgets.topUp(transaction, scope, window, BigInt(capNanos));
    capAlerts.skipCrossedThresholds(transaction, { ...cap, capNanos: BigInt(capNanos) });
  }

  const raisedScopes = new Set(raises.map(({ scope }) => scope));
  for (const cap of budgets.listCapped(listTopUpCandidates(context).filter((scope) => !raisedScopes.has(scope)))) {
    const remainingNanos = getRemainingNanos(cap);
    if (remainingNanos < amountNanos && (cap.scope === "all" || capAlerts.hasRefused(cap)))
      addLine(`  Not raised: the ${describeCap(cap)}, with ${formatNanos(maxBigInt(0n, remainingNanos))} left.`);
  }
  for (const scope of new Set<Scope>(["all", ...raisedScopes]))
    if (freezes.isFrozen(scope)) addLine(`  Still frozen: ${formatScope(scope)}`);
}

export function unfreezeScope(request: PlanRequestOf<"unfreeze">, context: StepContext): void {
  const { transaction, scopes, freezes, addLine } = context;
  const scope = scopes.resolve(request.scope);
  const otherFreezes = freezes.list().filter((freeze) => freeze.scope !== scope);
  const otherFrozenScopes = formatInlineList(
    otherFreezes.map((freeze) => formatScope(freeze.scope)),
    MAX_LISTED_FREEZES,
  );
  const freeze = freezes.find(scope);
  if (!freeze) {
    const hint = otherFrozenScopes ? `Frozen: ${otherFrozenScopes}.` : "Nothing is frozen.";
    throw createValidationError("scope", `${scope} is not frozen. ${hint}`);
  }

  context.addPrecondition(`freeze ${scope} ${freeze.logId}`);
  freezes.clear(transaction, scope);
  addLine(`Unfreeze ${formatScope(scope)}, which ${freeze.actor} froze${freeze.reason ? ` ("${freeze.reason}")` : ""}`);
  addLine(formatChange("frozen", "yes", "no"));
  addLine(otherFrozenScopes ? `  Still frozen: ${otherFrozenScopes}` : "  Nothing else is frozen.");
}
