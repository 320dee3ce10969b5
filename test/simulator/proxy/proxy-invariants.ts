import assert from "node:assert/strict";
import { buildBudgetViews } from "../../../src/domain/spend/views";
import { verifyLedger } from "../../../src/operations/verify";
import { isUsageReported, sumCostMicros } from "./bill-model";
import { HOLD_WAIT_MS, SCOPES, TOP_UP_WAIT_MS } from "./proxy-simulation";

/** The clock advances by at most this much at a time, so each wait (for holds, a top-up and the door) can end this much late. */
export const MAX_CLOCK_STEP_MS = 60_000;
const MAX_WAIT_MS = HOLD_WAIT_MS + TOP_UP_WAIT_MS + 3 * MAX_CLOCK_STEP_MS;

const describeCall = ({ caller, path, behavior, bill }) =>
  `caller ${caller.index} at ${path} (${behavior?.name ?? "honest"}, ${JSON.stringify(bill)})`;

export function readBudget(worker, scope) {
  const [{ heldUsd, windows }] = buildBudgetViews(worker, [scope]);
  const { capUsd, committedUsd } = windows.monthly;
  return { capMicros: Math.round(capUsd * 1e6), bookedMicros: Math.round((committedUsd - heldUsd) * 1e6) };
}

/** Reported usage is booked exactly. An estimate is at least the bill, unless the call had a new behavior. */
function assertBooking(subject, bookedMicros, calls) {
  const boundedCalls = calls.filter((call) => isUsageReported(call) || !call.allowance);
  const billedMicros = sumCostMicros(boundedCalls, "all");
  if (calls.every(isUsageReported) ? bookedMicros === billedMicros : bookedMicros >= billedMicros) return;
  throw new Error(
    `${subject} booked ${bookedMicros} micro-dollars for a bill of ${billedMicros}: ${calls.map(describeCall).join("; ")}`,
  );
}

function assertBookings({ worker, bookedMicros, bookedMicrosByCallId }, endedCalls) {
  // A request that is sent again after an error shares its booking with the next attempt.
  for (const call of endedCalls.filter(({ errorStatus }) => !errorStatus))
    assertBooking("A call", bookedMicrosByCallId.get(call.admission.call.id), [call]);
  for (const scope of SCOPES) {
    const totalMicros = readBudget(worker, scope).bookedMicros;
    const calls = endedCalls.filter(({ scopes }) => scopes.includes(scope));
    assertBooking(`Scope ${scope}`, totalMicros - bookedMicros.get(scope), calls);
    bookedMicros.set(scope, totalMicros);
  }
}

const getHeldMicros = ({ admission }) => Number(admission.call.holdNanos + admission.proxiedHold.marginNanos) / 1000;

const isOverrun = (call) => call.bill.costMicros > getHeldMicros(call);

/** An overrun would pass a cap if it came at the end of a budget, so it is checked wherever it occurs. */
function assertHolds({ provider }) {
  for (const call of [...provider.openCalls].filter(isOverrun)) {
    if (call.allowance?.filter(isOverrun).length === 1) continue;
    const cause = call.allowance ? "A second call with a new behavior" : "A call with a known behavior";
    throw new Error(`${cause} exceeds its hold of ${getHeldMicros(call)} micro-dollars: ${describeCall(call)}`);
  }
}

function assertCaps({ billModel }) {
  for (const [scope, { capMicros }] of billModel.caps) {
    const excessMicros = sumCostMicros(billModel.calls, scope) - capMicros;
    const allowedMicros = billModel.getAllowedExcessMicros(scope);
    if (excessMicros <= allowedMicros) continue;
    const openCalls = billModel.calls.filter(({ hasEnded, scopes }) => !hasEnded && scopes.includes(scope));
    throw new Error(
      `The true bill exceeds the cap of ${scope} by ${excessMicros} micro-dollars, of which ${allowedMicros} are allowed. Open: ${openCalls.map(describeCall).join("; ")}`,
    );
  }
}

function assertCallers({ callers, provider, clock }) {
  const now = clock.monotonicNow();
  for (const { caller } of provider.openCalls) caller.lastActiveAt = now;
  for (const { index, agent, isPending, lastActiveAt, previousCaller, attemptCount } of callers) {
    assert.ok(
      !isPending || now - lastActiveAt <= MAX_WAIT_MS,
      `caller ${index} has waited more than ${MAX_WAIT_MS} ms`,
    );
    if (previousCaller && previousCaller.agent !== agent)
      assert.equal(attemptCount, 0, `the attempts of caller ${index}, which continues another agent's conversation`);
  }
}

/** Waits until the proxy is idle, and compares it with what the provider and the callers saw. */
export async function assertProxyInvariants(simulation) {
  await simulation.waitForQuiescence();
  const { worker, provider, billModel, violations, activity } = simulation;
  if (violations.length > 0) throw new Error(violations.join("; "));
  assert.equal(worker.ledger.openHoldCount, activity.getAdmittedCount(), "the number of open holds");
  const { problems, calls: lastCallId } = await verifyLedger(worker.store.database);
  assert.deepEqual(problems, [], "totals against the ledger");

  const endedCalls = billModel.calls.filter((call) => !call.hasEnded && !provider.openCalls.has(call));
  for (const call of endedCalls) billModel.recordEnd(call, lastCallId);
  assertBookings(simulation, endedCalls);
  assertCaps(simulation);
  assertHolds(simulation);
  assertCallers(simulation);
}
