import { expect, test } from "vitest";
import { createExternalCallWait, startPaidFlows } from "./support";

const getRefusalReason = ({ body }) => body.reason;
const submitReview = (admin, { flowId, waitInstanceId }, verdict) =>
  admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict });

async function createParkedFlow() {
  const fixture = await startPaidFlows();
  const { flowId } = await fixture.scout.createRunning({ budgetUsd: 1 });
  await fixture.scout.spendUsd(0.8, { flowId });
  expect(getRefusalReason(await fixture.scout.reserveUsd(0.3, { flowId }))).toBe("cap-exceeded");
  return { ...fixture, flowId, flow: await fixture.scout.read({ flowId }) };
}

test("a flow without a budget reports costUsd and heldUsd after a restart", async () => {
  const { purser, scout } = await startPaidFlows();
  const flow = await scout.createRunning();
  await scout.spendUsd(0.25, { flowId: flow.flowId });
  await scout.reserveUsd(0.1, { flowId: flow.flowId });
  await purser.restart(() => purser.clock.advance({ minutes: 1 }));
  expect(await scout.read(flow)).toMatchObject({ budgetUsd: null, costUsd: 0.25, heldUsd: 0.1 });
});

test("only a running flow of the caller, without a cancel request, can be charged", async () => {
  const { scout, other } = await startPaidFlows();
  const running = await scout.createRunning();
  const inactiveFlows = [
    await scout.create(),
    await scout.createWaiting(createExternalCallWait()),
    await scout.change(await scout.createRunning(), "finish"),
  ];
  for (const { flowId } of [...inactiveFlows, { flowId: "nonsense" }])
    expect(getRefusalReason(await scout.reserveUsd(0.1, { flowId }))).toBe("flow-not-active");
  const { flowId } = running;
  expect((await other.reserveUsd(0.1, { flowId })).body).toEqual(
    (await other.reserveUsd(0.1, { flowId: "nonsense" })).body,
  );

  const { reserveId } = (await scout.reserveUsd(0.1, { flowId })).body;
  await other.change(running, "cancel-request");
  expect(getRefusalReason(await scout.reserveUsd(0.1, { flowId }))).toBe("flow-not-active");
  expect((await scout.settle({ reserveId, outputTokens: 5000 })).body.costUsd).toBe(0.05);
});

test("a flow that exceeds its budget starts a human-review wait and raises one alert", async () => {
  const { purser, scout, flow, flowId } = await createParkedFlow();
  expect(flow).toMatchObject({
    status: "waiting",
    waitJson: { kind: "human-review" },
    budgetRequest: { amountUsd: 0.8 },
  });
  expect(getRefusalReason(await scout.reserveUsd(0.01, { flowId }))).toBe("flow-not-active");
  expect(purser.listAlerts("flow-budget")).toMatchObject([
    {
      text: expect.stringContaining("$0.80 of its $1.00"),
      actions: [{ kind: "review", waitInstanceId: flow.waitInstanceId }],
    },
  ]);
});

test("approving a budget request opens a plan, and only its commit resumes the flow", async () => {
  const { scout, admin, flow, flowId } = await createParkedFlow();
  const { plan } = (await submitReview(admin, flow, "approved")).body;
  expect(plan.renderedText).toContain(`flow:${flowId}`);
  expect((await admin.commit(plan, "000000")).status).toBe(403);
  expect(await scout.read(flow)).toEqual(flow);

  await admin.commit(plan);
  const resumed = await scout.read(flow);
  expect(resumed).toMatchObject({
    status: "running",
    revision: flow.revision + 1,
    budgetUsd: 1.6,
    budgetRequest: null,
    wake: { by: "top-up", earlier: null },
  });
  expect(resumed.wake.verdict).toBeUndefined();
  expect((await scout.reserveUsd(0.3, { flowId })).status).toBe(201);
});

test("consecutive budget waits preserve the previous wake in wake.earlier", async () => {
  const { scout, admin, anonymous } = await startPaidFlows();
  const flow = await scout.createWaiting(createExternalCallWait(), { budgetUsd: 0.1 });
  await anonymous.tryCallback(flow, { payload: { build: "green" } });
  const { wake, flowId } = await scout.read(flow);

  await scout.reserveUsd(0.3, { flowId });
  const parkedFlow = await scout.read(flow);
  expect(parkedFlow).toMatchObject({ status: "waiting", wake });
  expect((await submitReview(admin, parkedFlow, "rejected")).body.wake).toMatchObject({
    verdict: "rejected",
    earlier: wake,
  });

  await scout.reserveUsd(0.3, { flowId });
  await admin.commit((await submitReview(admin, await scout.read(flow), "approved")).body.plan);
  const toppedUp = await scout.read(flow);
  expect(toppedUp.wake.by).toBe("top-up");
  expect(toppedUp.wake.earlier).toEqual({ ...wake, payload: { build: "green" } });
});

test("rejecting a budget request resumes the flow without raising its budget", async () => {
  const { scout, admin, flow, flowId } = await createParkedFlow();
  expect((await submitReview(admin, flow, "rejected")).body).toMatchObject({
    status: "running",
    budgetUsd: 1,
    wake: { verdict: "rejected" },
  });
  expect(getRefusalReason(await scout.reserveUsd(0.3, { flowId }))).toBe("cap-exceeded");
});

test("only a plan that raises the budget resumes a parked flow", async () => {
  const { scout, admin, flow, flowId } = await createParkedFlow();
  const getStatusAfterCapChange = async (lifetimeCapUsd) => {
    await admin.apply({ action: "caps-adjust", scope: `flow:${flowId}`, lifetimeCapUsd });
    return (await scout.read(flow)).status;
  };
  expect([await getStatusAfterCapChange(0.9), await getStatusAfterCapChange(5)]).toEqual(["waiting", "running"]);
});

test("a top-up does not resume a human-review wait that the controller started", async () => {
  const { scout, admin } = await startPaidFlows();
  const flow = await scout.createWaiting({ kind: "human-review", question: "Ship it?" }, { budgetUsd: 1 });
  await admin.apply({ action: "top-up", scope: `flow:${flow.flowId}`, amountUsd: 5 });
  expect(await scout.read(flow)).toMatchObject({ status: "waiting", budgetUsd: 5 });
});

test("a refusal caused by open holds does not park a flow", async () => {
  const { scout } = await startPaidFlows({ dailyCapUsd: 2 });
  const flow = await scout.createRunning({ budgetUsd: 1 });
  const responses = await Promise.all(Array.from({ length: 30 }, () => scout.reserveUsd(0.1, { flowId: flow.flowId })));
  expect(responses.filter(({ status }) => status === 201)).toHaveLength(10);
  expect((await scout.read(flow)).status).toBe("running");
});

test.each(["all", "key:openai", "agent:scout"])("a top-up of %s resumes the flows parked at its cap", async (scope) => {
  const { purser, scout, admin } = await startPaidFlows({ dailyCapUsd: 100 });
  await admin.apply({ action: "caps-adjust", scope, dailyCapUsd: 1 });
  const flows = [await scout.createRunning({ budgetUsd: 50 }), await scout.createRunning()];
  const readFlows = () => Promise.all(flows.map(scout.read));
  for (const { flowId } of flows) await scout.reserveUsd(3, { flowId });
  const parked = { status: "waiting", waitJson: { kind: "scheduled-tick" }, budgetRequest: { scope, window: "daily" } };
  expect(await readFlows()).toMatchObject([parked, parked]);
  expect(purser.listAlerts("flow-budget")).toEqual([]);

  await admin.apply({ action: "caps-adjust", scope, monthlyCapUsd: 90 });
  expect(await readFlows()).toMatchObject([parked, parked]);
  await admin.apply({ action: "top-up", scope, amountUsd: 5 });
  const resumed = { status: "running", wake: { by: "top-up", earlier: null } };
  expect(await readFlows()).toMatchObject([resumed, resumed]);
});

test("raising the cap of every value of a tag resumes a flow parked at one value", async () => {
  const { scout, admin } = await startPaidFlows({ dailyCapUsd: 100 });
  await admin.apply({ action: "caps-adjust", scope: "tag:customer=*", dailyCapUsd: 1 });
  const flow = await scout.createRunning();
  await scout.reserveUsd(3, { flowId: flow.flowId, tags: { customer: "acme" } });
  expect((await scout.read(flow)).budgetRequest.scope).toBe("tag:customer=acme");
  await admin.apply({ action: "caps-adjust", scope: "tag:customer=*", dailyCapUsd: 5 });
  expect((await scout.read(flow)).status).toBe("running");
});

test.each(["agent", "flow"])("the reset of a daily %s cap resumes a parked flow", async (scopeKind) => {
  const { purser, clock, scout, admin } = await startPaidFlows({ dailyCapUsd: 100 });
  const flow = await scout.createRunning();
  const { flowId } = flow;
  const scope = scopeKind === "agent" ? "agent:scout" : `flow:${flowId}`;
  await admin.apply({ action: "caps-adjust", scope, dailyCapUsd: 1 });
  await scout.spendUsd(0.8, { flowId });
  await scout.reserveUsd(0.3, { flowId });
  await purser.runJob("dueWake");
  const { status, budgetRequest } = await scout.read(flow);
  expect(status).toBe("waiting");

  clock.advance(budgetRequest.resetsAt - clock.now());
  await purser.runDueJobs();
  expect((await scout.reserveUsd(0.3, { flowId })).status).toBe(201);
});

test("approving a flow that is parked at its agent's lifetime cap tops up that cap", async () => {
  const { scout, admin } = await startPaidFlows({ dailyCapUsd: 100 });
  await admin.apply({ action: "caps-adjust", scope: "agent:scout", lifetimeCapUsd: 1 });
  const flow = await scout.createRunning();
  await scout.reserveUsd(3, { flowId: flow.flowId });
  await admin.commit((await submitReview(admin, await scout.read(flow), "approved")).body.plan);
  expect((await scout.reserveUsd(3, { flowId: flow.flowId })).status).toBe(201);
});

test("a chain parks a flow only if every link is refused", async () => {
  const { scout, admin } = await startPaidFlows({
    settings: { doors: { local: { wire: "openai", baseUrl: "http://127.0.0.1:1" } } },
  });
  const chain = ["openai", "local"].map((door) => ({ door, modelId: "m" }));
  const getStatusesAfterCall = async () => {
    const flow = await scout.createRunning({ budgetUsd: 0 });
    const { status } = await scout.reserve({ door: undefined, modelId: undefined, chain, flowId: flow.flowId });
    return [status, (await scout.read(flow)).status];
  };
  expect(await getStatusesAfterCall()).toEqual([402, "waiting"]);
  await admin.apply({ action: "go-live", door: "local", free: true });
  expect(await getStatusesAfterCall()).toEqual([201, "running"]);
});

test("freezing a flow does not affect its agent's other calls", async () => {
  const { scout } = await startPaidFlows();
  const { flowId } = await scout.createRunning();
  expect((await scout.freeze(`flow:${flowId}`)).status).toBe(200);
  expect(getRefusalReason(await scout.reserveUsd(0.1, { flowId }))).toBe("frozen");
  expect((await scout.reserveUsd(0.1)).status).toBe(201);
});
