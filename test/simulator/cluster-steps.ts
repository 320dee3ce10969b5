import assert from "node:assert/strict";
import { getReserveId } from "../../src/domain/spend/calls";
import { ADMISSION_COMMIT_QUERY } from "../support/database-relay";
import { takeOverLease, waitUntilAdmitting } from "./cluster-lease";
import { runDueJobsAndModel } from "./fault-steps";
import { SCOPES } from "./simulation";
import { createRandomRequest, recordFreeze, requestAdmission } from "./spend-steps";

export async function addWorker(simulation) {
  const process = await simulation.startProcess();
  await simulation.waitForHolder();
  await waitUntilAdmitting(simulation, process);
}

const pickProcess = ({ random, processes }, excludedProcess?) =>
  random.pick([...processes].filter((process) => process !== excludedProcess));

/** Resolves after the writes that `process` retries have been committed. */
async function restoreConnection({ relay, worker: { store } }) {
  relay.setMode("forwarding");
  // An attempt that began while connections were refused may still fail.
  await store.synchronize();
  await store.writeWithoutLease(() => {});
}

function applyAdmission({ spendModel }, request, result) {
  const expected = spendModel.reserve(request);
  assert.equal(result.reason, expected.reason, `the admission result of ${JSON.stringify(request)}`);
  if (result.call) expected.reserveId = getReserveId(result.call);
}

/** The steps that differ when three workers share a PostgreSQL database. */
export const clusterSteps = {
  async restartWorker(simulation) {
    await simulation.stopProcess(pickProcess(simulation));
    await simulation.waitForHolder();
    await addWorker(simulation);
    await runDueJobsAndModel(simulation);
  },

  /** The previous holder keeps serving, but its leader tasks must be fenced. */
  async changeLease(simulation) {
    const previousHolder = simulation.holder;
    await takeOverLease(simulation, pickProcess(simulation, previousHolder));
    await assert.rejects(
      previousHolder.worker.store.writeAsLeaseHolder(() => {}),
      { code: "standby" },
    );
    await runDueJobsAndModel(simulation);
  },

  /** One worker cannot reach the database. It admits nothing, acknowledges no freeze, and stores the freeze later. */
  async failStorage(simulation, label) {
    const process = pickProcess(simulation);
    const scope = simulation.random.pick(SCOPES);
    process.relay.setMode("refusing");
    const result = await requestAdmission(simulation, createRandomRequest(simulation), process.worker);
    assert.equal(result.reason, "ledger-error", "the admission result without a database");
    await assert.rejects(process.worker.freezes.freeze({ scope, actor: "simulator", reason: label }), {
      code: "storage_failed",
    });
    await restoreConnection(process);
    recordFreeze(simulation, scope, label);
  },

  /**
   * The connection is cut before an admission's COMMIT or before its acknowledgement. Another worker then gets the
   * same request in the same millisecond, before the first can find out whether it has a hold to release.
   */
  async loseCommit(simulation) {
    const { random, spendModel } = simulation;
    const process = pickProcess(simulation);
    const request = createRandomRequest(simulation);
    const phase = random.pick(["request", "response"]);
    process.relay.setInterceptor({
      query: ADMISSION_COMMIT_QUERY,
      phase,
      action: () => process.relay.setMode("refusing"),
    });
    const result = await requestAdmission(simulation, request, process.worker);
    process.relay.setInterceptor(undefined);
    assert.equal(result.kind, "refused", "the result of an admission whose commit was not acknowledged");
    if (result.reason !== "ledger-error") return applyAdmission(simulation, request, result);

    const unacknowledgedCall = phase === "response" ? spendModel.reserve(request) : undefined;
    const otherWorker = pickProcess(simulation, process).worker;
    if (unacknowledgedCall) {
      const { store, calls } = otherWorker;
      unacknowledgedCall.reserveId = await store.write(() => getReserveId(calls.findById(store.tables.calls.lastId)));
    }
    applyAdmission(simulation, request, await requestAdmission(simulation, request, otherWorker));
    await restoreConnection(process);
    if (unacknowledgedCall) spendModel.release(unacknowledgedCall);
  },
};
