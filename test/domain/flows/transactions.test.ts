import Database from "better-sqlite3";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isLive } from "../../../src/contracts/flows/flow";
import { ConnectionError } from "../../../src/db/postgres-driver";
import { ADMIN_CALLER } from "../../../src/domain/auth/agents";
import { usesPostgres } from "../../support/database";
import { createReplyWait, createTickWait, startFlows } from "./support";

const FIELD_FACTORIES = {
  start: () => ({ currentStep: "work" }),
  wait: (seed) => ({ waitJson: seed % 2 ? createReplyWait() : createTickWait(4e12) }),
  resume: (_seed, { waitInstanceId }) => ({ waitInstanceId }),
  state: (seed) => ({ statePatch: { seed } }),
  fail: () => ({ failureReason: "Upstream error" }),
};

test("the database contains exactly the acknowledged changes when a transaction mixes commits and rollbacks", async () => {
  const { purser } = await startFlows({
    flows: { rateLimits: { createPerSecPerController: Infinity, maxActivePerController: 4 } },
  });
  const { store, flowRegistry, flowStateMachine, flowStore, flowReader, flowEventLog } = purser.worker;
  const acknowledgedFlows = new Map();
  const listLiveFlows = () => [...acknowledgedFlows.values()].filter(isLive);
  let keyCount = 0;

  function runOperation(name, seed) {
    const flow = listLiveFlows()[seed % listLiveFlows().length];
    if (name === "create" || !flow) {
      const input = { ownerKey: "o", idempotencyKey: String((keyCount += seed % 2)), goal: "g" };
      return flowRegistry.create(ADMIN_CALLER, input).then((created) => created.flow);
    }
    if (name !== "rolled-back")
      return flowRegistry.change(ADMIN_CALLER, flow.flowId, name, {
        expectedRevision: flow.revision,
        ...FIELD_FACTORIES[name](seed, flow),
      });
    return store.write((transaction) => {
      flowStateMachine.applyTransition(transaction, "mark-lost", flowStore.find(flow.flowId));
      throw Object.assign(new Error("Rolled back by the test"), { code: "rolled-back" });
    });
  }

  const operation = fc.tuple(
    fc.constantFrom("create", "rolled-back", "start", "wait", "resume", ...Object.keys(FIELD_FACTORIES)),
    fc.nat(11),
  );
  const errorCodes = new Set();
  for (const batch of fc.sample(fc.array(operation, { minLength: 2, maxLength: 12 }), { seed: 7, numRuns: 200 })) {
    for (const { value, reason } of await Promise.allSettled(batch.map(([name, seed]) => runOperation(name, seed)))) {
      if (!value) errorCodes.add(reason.code);
      // Concurrent operations can run in any order, so a repeated create may return an earlier revision.
      else if (value.revision >= (acknowledgedFlows.get(value.flowId)?.revision ?? 0))
        acknowledgedFlows.set(value.flowId, value);
    }
    const rows = await store.database.selectFrom("flows").select("json").orderBy("id").execute();
    expect(rows.map(({ json }) => JSON.parse(json))).toEqual([...acknowledgedFlows.values()]);
    expect((await flowReader.getOverview()).live).toBe(listLiveFlows().length);
    expect(listLiveFlows().length).toBeLessThanOrEqual(4);
    expect(listLiveFlows().filter(({ waitJson }) => waitJson?.kind === "reply").length).toBeLessThanOrEqual(1);
  }

  for (const { flowId, revision, eventSeq } of acknowledgedFlows.values()) {
    const { events } = await flowEventLog.read({ flowId }, "test");
    expect(events.map((event) => event.revision)).toEqual(Array.from({ length: revision }, (_, index) => index + 1));
    expect(events.at(-1).seq).toBe(eventSeq);
  }
  expect([...errorCodes].sort()).toEqual([
    "already_consumed",
    "already_terminal",
    "invalid_transition",
    "quota_exceeded",
    "revision_conflict",
    "rolled-back",
    "wait_collision",
  ]);
});

test("a failed transaction stores neither its change nor its event", async () => {
  const { purser, scout } = await startFlows();
  const flow = await scout.createRunning();
  const unsubscribe = purser.worker.store.onBeforeCommit.subscribe(() => {
    throw usesPostgres
      ? new ConnectionError(new Error("The connection was reset"))
      : new Database.SqliteError("The disk is full", "SQLITE_FULL");
  });
  expect((await scout.tryChange(flow, "finish")).status).toBe(503);
  unsubscribe();

  const saved = await scout.change(flow, "state", { statePatch: { a: 1 } });
  await purser.restart();
  expect(await scout.read(flow)).toEqual(saved);
  expect((await scout.listEvents()).map(({ seq, op }) => `${seq} ${op}`)).toEqual(["1 create", "2 start", "3 state"]);
});
