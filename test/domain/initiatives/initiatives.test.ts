import { expect, test } from "vitest";
import { iterateWithYield } from "../../../src/lib/iterate-with-yield";
import { runCli } from "../../support/processes";
import { getOutcome, startFlows } from "../flows/support";

const PHASES = [
  { id: "plan", name: "Plan" },
  { id: "build", name: "Build" },
];

async function startInitiatives(options?) {
  const fixture = await startFlows(options);
  const { admin } = fixture;
  return {
    ...fixture,
    createInitiative: (fields = {}) =>
      admin.post("/initiatives", { id: "launch", title: "Launch", phases: PHASES, ...fields }),
    patchInitiative: (fields, id = "launch") => admin.call("PATCH", `/initiatives/${id}`, fields),
    removeInitiative: () => admin.call("DELETE", "/initiatives/launch"),
    setPhase: (phaseId, status, id = "launch") => admin.post(`/initiatives/${id}/phase/${phaseId}`, { status }),
    /** Newest first. */
    listFlows: async () => (await admin.get("/flows?ownerKey=initiative:launch")).body.flows,
  };
}

test("an initiative's flow tracks its current phase and its completion", async () => {
  const { createInitiative, setPhase, listFlows, clock } = await startInitiatives();
  const created = await createInitiative();
  expect(created).toMatchObject({
    status: 201,
    body: { status: "active", currentPhaseIndex: 0, createdAt: "2024-07-01T09:00:00.000Z" },
  });
  const { costUsd, ...storedInitiative } = created.body;
  expect(costUsd).toBe(0);
  expect(await listFlows()).toMatchObject([
    {
      controllerId: "InitiativeTracker",
      idempotencyKey: "initiative:launch",
      status: "running",
      currentStep: "plan",
      stateJson: storedInitiative,
    },
  ]);
  expect(getOutcome(await createInitiative())).toEqual([409, "conflict"]);

  await setPhase("plan", "in-progress");
  clock.advance({ days: 1 });
  expect((await setPhase("plan", "done")).body).toMatchObject({
    currentPhaseIndex: 1,
    phases: [{ startedAt: "2024-07-01T09:00:00.000Z", completedAt: "2024-07-02T09:00:00.000Z" }, { status: "pending" }],
  });
  expect(await listFlows()).toMatchObject([{ currentStep: "build" }]);
  expect((await setPhase("build", "done")).body.status).toBe("completed");
  expect(await listFlows()).toMatchObject([{ status: "succeeded" }]);

  const reopened = (await setPhase("build", "in-progress")).body;
  expect([reopened.status, reopened.phases[1].completedAt]).toEqual(["active", undefined]);
  expect(await listFlows()).toMatchObject([{ status: "running" }, { status: "succeeded" }]);
});

test("needsUser or a blocker starts a human-review wait that has no alert and no timeout", async () => {
  const { purser, createInitiative, patchInitiative, setPhase, listFlows, clock } = await startInitiatives();
  const getQuestion = async () => (await listFlows())[0].waitJson?.question;
  await createInitiative({ needsUser: true, needsUserReason: "Pick a name" });
  expect(await getQuestion()).toBe("Pick a name");
  await setPhase("plan", "done");
  expect(await listFlows()).toMatchObject([{ status: "waiting", currentStep: "build" }]);
  expect((await patchInitiative({ needsUser: false, blockers: ["No budget"] })).body.needsUserReason).toBeUndefined();
  expect(await getQuestion()).toBe("Blocked: No budget");

  await createInitiative({ id: "quiet" });
  clock.advance({ days: 400 });
  await purser.runJob("maintenanceSweep");
  await patchInitiative({ blockers: [] });
  expect(await listFlows()).toMatchObject([{ status: "running" }]);
  expect(purser.alerts.filter(({ kind }) => kind.startsWith("flow-"))).toEqual([]);
});

test("each status change of an ended initiative creates a successor flow with the matching status", async () => {
  const { admin, createInitiative, patchInitiative, listFlows } = await startInitiatives();
  await createInitiative({ blockers: ["Waiting"] });
  await patchInitiative({ status: "archived" });
  const [archived] = await listFlows();
  await patchInitiative({ status: "abandoned" });
  await patchInitiative({ status: "completed" });
  await patchInitiative({ title: "Relaunch" });
  await patchInitiative({ status: "active" });
  expect((await listFlows()).map(({ status, idempotencyKey }) => `${status} ${idempotencyKey}`)).toEqual([
    "waiting initiative:launch:5",
    "succeeded initiative:launch:4",
    "succeeded initiative:launch:3",
    "failed initiative:launch:2",
    "cancelled initiative:launch",
  ]);
  expect((await listFlows()).at(-1)).toEqual(archived);
  expect((await admin.get("/initiatives")).body.initiatives).toMatchObject([{ title: "Relaunch", status: "active" }]);
});

test("removal leaves a tombstone and the audit events, and frees the id", async () => {
  const { admin, createInitiative, patchInitiative, removeInitiative, listFlows } = await startInitiatives();
  await createInitiative();
  expect((await removeInitiative()).body).toMatchObject({ id: "launch" });
  expect(await listFlows()).toMatchObject([{ status: "cancelled", stateJson: { _removed: true } }]);
  expect((await admin.listEvents()).map(({ op }) => op)).toEqual([
    "create",
    "start",
    "state",
    "cancel-request",
    "cancel",
  ]);
  for (const response of [
    await admin.get("/initiatives/launch"),
    await patchInitiative({ title: "x" }),
    await removeInitiative(),
  ])
    expect(response.status).toBe(404);
  expect((await admin.get("/initiatives")).body).toEqual({ initiatives: [] });

  expect((await createInitiative({ title: "Again", status: "completed" })).status).toBe(201);
  await removeInitiative();
  expect((await listFlows()).map(({ stateJson }) => stateJson._removed)).toEqual([true, undefined, true]);
});

test("no caller can act as InitiativeTracker", async () => {
  const { admin, scout, createInitiative, listFlows } = await startInitiatives();
  await createInitiative({ needsUser: true });
  const [flow] = await listFlows();
  const { flowId, waitInstanceId } = flow;
  for (const response of [
    await admin.tryCreate({ controllerId: "initiativetracker" }),
    await admin.tryChange(flow, "resume", { waitInstanceId }),
    await admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" }),
    await scout.tryChange(flow, "cancel-request"),
  ])
    expect(getOutcome(response)).toEqual([403, "unauthorized_controller"]);
});

test("another controller's flow with the same ownerKey is not an initiative", async () => {
  const { admin, scout, createInitiative } = await startInitiatives();
  await createInitiative();
  await scout.create({ ownerKey: "initiative:launch", stateJson: { title: "Forged" } });
  expect((await admin.get("/initiatives/launch")).body.title).toBe("Launch");
});

test("the digest lists each active initiative with its highest-priority reason", async () => {
  const { purser, admin, createInitiative, setPhase, clock } = await startInitiatives();
  const nextCheckAt = "2024-07-05T00:00:00Z";
  await createInitiative({ id: "a", needsUser: true, needsUserReason: "Pick a name", nextCheckAt });
  await createInitiative({ id: "b", nextCheckAt });
  await createInitiative({ id: "c", nextCheckAt: "2025-01-01" });
  await createInitiative({ id: "d" });
  await createInitiative({ id: "ended", needsUser: true, status: "archived" });
  for (const id of ["a", "b", "c"]) await setPhase("plan", "done", id);
  clock.advance({ days: 7 });
  await createInitiative({ id: "fresh" });

  const { items } = (await admin.get("/initiatives/digest")).body;
  expect(items.map(({ initiativeId, reason, detail }) => `${initiativeId} ${reason}: ${detail}`).sort()).toEqual([
    "a needs-user: Pick a name",
    "b next-check-due: A check was due on 5 Jul 00:00.",
    'c ready-to-advance: "Plan" is done, and "Build" can start.',
    "d stale: Untouched for 7 days.",
  ]);
  const [digestResult, listResult, phaseResult] = await Promise.all(
    [["digest"], [], ["phase", "fresh", "plan", "Done"]].map((args) => runCli(purser, ["initiatives", ...args])),
  );
  expect(digestResult.stdout).toMatch(/a +Launch +needs-user +Pick a name/);
  expect(listResult.stdout).toMatch(/b +Launch +active +2\/2 Build +\$0\.00 +2024-07-01/);
  expect(phaseResult.stdout).toMatch(/plan +Plan +done/);
});

test("invalid input gets an error that names the field, and changes nothing", async () => {
  const { admin, createInitiative, patchInitiative, setPhase } = await startInitiatives();
  const { body: before } = await createInitiative();
  const cases = [
    ["id", createInitiative({ id: "Not Kebab" })],
    ["id", createInitiative({ id: "x".repeat(64) })],
    ["id", createInitiative({ id: "digest" })],
    ["phases", createInitiative({ id: "x", phases: [] })],
    ["phases", patchInitiative({ phases: [PHASES[0], PHASES[0]] })],
    ["nextCheckAt", patchInitiative({ nextCheckAt: "01/02/2024" })],
    ["titel", patchInitiative({ titel: "x" })],
    ["initiative", patchInitiative({ blockers: Array(20).fill("x".repeat(4000)) })],
    ["status", setPhase("plan", "finished")],
  ];
  for (const [field, response] of cases) expect(await response).toMatchObject({ status: 422, body: { field } });
  expect((await setPhase("ship", "done")).status).toBe(404);
  expect((await admin.get("/initiatives")).body.initiatives).toEqual([before]);
});

test("a patch accepts the full initiative, but not a different id", async () => {
  const { createInitiative, patchInitiative } = await startInitiatives();
  const { body } = await createInitiative();
  expect((await patchInitiative({ ...body, title: "Relaunch" })).body).toEqual({ ...body, title: "Relaunch" });
  expect(await patchInitiative({ ...body, id: "another" })).toMatchObject({ status: 422, body: { field: "id" } });
});

test("a full patch that clears needsUser also clears needsUserReason", async () => {
  const { createInitiative, patchInitiative } = await startInitiatives();
  const { body: created } = await createInitiative({ needsUser: true, needsUserReason: "Which name?" });
  expect((await patchInitiative({ ...created, needsUser: false })).body).not.toHaveProperty("needsUserReason");
});

test("a full patch that adds a phase reopens a completed initiative", async () => {
  const { createInitiative, patchInitiative } = await startInitiatives();
  await createInitiative();
  const { body: done } = await patchInitiative({ phases: PHASES.map((phase) => ({ ...phase, status: "done" })) });
  expect(done.status).toBe("completed");
  const phases = [...done.phases, { id: "ship", name: "Ship" }];
  expect((await patchInitiative({ ...done, phases })).body).toMatchObject({ status: "active", currentPhaseIndex: 2 });
});

test("concurrent edits are all applied", async () => {
  const { admin, createInitiative, patchInitiative, setPhase } = await startInitiatives();
  await createInitiative();
  await Promise.all([
    setPhase("plan", "done"),
    patchInitiative({ title: "Relaunch" }),
    patchInitiative({ blockers: ["x"] }),
  ]);
  expect((await admin.get("/initiatives/launch")).body).toMatchObject({
    title: "Relaunch",
    blockers: ["x"],
    currentPhaseIndex: 1,
  });
});

test("maxActivePerController limits new initiatives but not removals", async () => {
  const { createInitiative, patchInitiative, removeInitiative } = await startInitiatives({
    flows: { rateLimits: { maxActivePerController: 1 } },
  });
  await createInitiative();
  expect((await createInitiative({ id: "second" })).body.code).toBe("max_active");

  await patchInitiative({ status: "archived" });
  await createInitiative({ id: "second" });
  expect((await removeInitiative()).status).toBe(200);
});

test("iterateWithYield keeps the order and yields to the event loop", async () => {
  const executionOrder = [];
  setImmediate(() => executionOrder.push("other work"));
  for await (const item of iterateWithYield([1, 2])) {
    executionOrder.push(item);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  }
  expect(executionOrder).toEqual([1, "other work", 2]);
});
