import type { Database } from "../db/database";
import type { BudgetWindow } from "../domain/spend/budget-windows";
import { getScopes } from "../domain/spend/scope";
import { sumLedgerByTagValue } from "../domain/spend/tag-ledger-repository";
import { formatExactNanos, toUsd } from "../lib/money";
import {
  countCalls,
  countInconsistentCalls,
  type LedgerAmounts,
  listAmountsBySpender,
  listCompleteCounters,
  listIntegrityErrors,
  readCalendar,
  readTagTotalsByValue,
  readTotalsByScope,
} from "./verify-repository";

export interface Verification {
  ok: boolean;
  calls: number;
  bookedUsd: number;
  heldUsd: number;
  /** One message for each inconsistency, up to `MAX_PROBLEM_COUNT`. */
  problems: string[];
}

type AmountsByScope = Map<string, LedgerAmounts>;

const MAX_PROBLEM_COUNT = 50;
const ZERO_AMOUNTS: LedgerAmounts = { bookedNanos: 0n, heldNanos: 0n };

const formatAmounts = ({ bookedNanos, heldNanos }: LedgerAmounts): string =>
  `${formatExactNanos(bookedNanos)} booked and ${formatExactNanos(heldNanos)} held`;

/** Recalculates each scope's totals from the calls and bookings, without reading `totals`. */
export async function aggregateLedger(database: Database, firstCallId: number): Promise<AmountsByScope> {
  const amountsByScope: AmountsByScope = new Map();
  for (const row of await listAmountsBySpender(database, firstCallId)) {
    for (const scope of getScopes(row)) {
      const { bookedNanos, heldNanos } = amountsByScope.get(scope) ?? ZERO_AMOUNTS;
      amountsByScope.set(scope, { bookedNanos: bookedNanos + row.bookedNanos, heldNanos: heldNanos + row.heldNanos });
    }
  }
  return amountsByScope;
}

function* iterateMismatches(
  window: BudgetWindow,
  actualByScope: AmountsByScope,
  expectedByScope: AmountsByScope,
  scopePrefix = "",
): Generator<string> {
  for (const scope of new Set([...expectedByScope.keys(), ...actualByScope.keys()])) {
    const actual = actualByScope.get(scope) ?? ZERO_AMOUNTS;
    const expected = expectedByScope.get(scope) ?? ZERO_AMOUNTS;
    if (actual.bookedNanos === expected.bookedNanos && actual.heldNanos === expected.heldNanos) continue;
    yield `The ${window.name} total of ${scopePrefix}${scope} is ${formatAmounts(actual)}, but the ledger has ${formatAmounts(expected)}.`;
  }
}

/** Checks that every running total equals the sum of the ledger. It reads every call, so it needs one snapshot. */
export async function verifyLedger(database: Database): Promise<Verification> {
  const problems = await listIntegrityErrors(database);

  const callCount = await countCalls(database);
  const calendar = await readCalendar(database);
  if (!calendar && callCount > 0)
    problems.push("The ledger has calls, but the windows that they were admitted in are missing.");

  // Windows with the same `firstCallId` contain the same calls, so they share one scan.
  const amountsByFirstCallId = new Map<number, AmountsByScope>();
  let lifetimeAmounts = ZERO_AMOUNTS;
  for (const window of calendar?.windows ?? []) {
    const amountsByScope =
      amountsByFirstCallId.get(window.firstCallId) ?? (await aggregateLedger(database, window.firstCallId));
    amountsByFirstCallId.set(window.firstCallId, amountsByScope);
    const totalsByScope = await readTotalsByScope(database, window);
    for (const problem of iterateMismatches(window, totalsByScope, amountsByScope)) problems.push(problem);
    if (window.name === "lifetime") lifetimeAmounts = amountsByScope.get("all") ?? ZERO_AMOUNTS;
  }

  for (const counter of calendar ? await listCompleteCounters(database) : []) {
    const { tagKey } = counter;
    const window = calendar!.windows.find(({ name }) => name === counter.window)!;
    const totalsByValue = await readTagTotalsByValue(database, counter, window);
    const amountsByValue = await sumLedgerByTagValue(database, { tagKey, firstCallId: window.firstCallId });
    for (const problem of iterateMismatches(window, totalsByValue, amountsByValue, `tag:${tagKey}=`))
      problems.push(problem);
  }

  const inconsistentCount = await countInconsistentCalls(database);
  if (inconsistentCount > 0) problems.push(`${inconsistentCount} calls are both open and booked, or neither.`);

  return {
    ok: problems.length === 0,
    calls: callCount,
    bookedUsd: toUsd(lifetimeAmounts.bookedNanos),
    heldUsd: toUsd(lifetimeAmounts.heldNanos),
    problems: problems.slice(0, MAX_PROBLEM_COUNT),
  };
}
