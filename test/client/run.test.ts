import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import OpenAI from "openai";
import { expect, test, vi } from "vitest";
import { PurserClient, StepError } from "../../src/client";
import { createReviewWait, startPaidFlows } from "../domain/flows/support";
import { startFakeProvider } from "../support/fake-provider";
import { findFreePort, waitUntil } from "../support/helpers";
import { runCli } from "../support/processes";
import { startLossyProxy } from "./lossy-proxy";

const FLOW = { ownerKey: "blog", idempotencyKey: "post-17", goal: "Publish" };
const HOLD = { door: "openai", modelId: "m", inputTokens: 0, maxOutputTokens: 30_000 };

async function createFixture(options = {}) {
  const fixture = await startPaidFlows(options);
  const { purser, scout, admin } = fixture;
  const createClient = (url = purser.worker.url) => new PurserClient({ url, token: scout.token });
  const getFlow = async () => (await scout.get("/flows")).body.flows[0];
  const waitForWait = () => waitUntil(async () => (await getFlow())?.waitJson && getFlow());
  const { flows, spend } = createClient();
  return {
    ...fixture,
    flows,
    spend,
    createClient,
    getFlow,
    waitForWait,
    listSteps: async () => flows.steps((await getFlow()).flowId),
    async submitReview(verdict) {
      const { flowId, waitInstanceId } = await waitForWait();
      return (await admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict })).body;
    },
    /** Runs `flowFunction`, and then stops as if the program had exited. */
    async runAndStop(flowFunction) {
      const controller = new AbortController();
      const run = flows.run({ ...FLOW, signal: controller.signal }, async (step) => {
        await flowFunction(step);
        controller.abort(new Error("stopped"));
      });
      await expect(run).rejects.toThrow("stopped");
    },
  };
}

async function rejectOnAbort({ signal }) {
  await once(signal, "abort");
  throw signal.reason;
}

test.each([[{ a: [1, null] }], [undefined], [null]])("a finished flow returns its stored result %j", async (result) => {
  const { flows } = await createFixture();
  const flowFunction = vi.fn((step) => step.run("a", () => result));
  expect([await flows.run(FLOW, flowFunction), await flows.run(FLOW, flowFunction)]).toStrictEqual([result, result]);
  expect(flowFunction).toHaveBeenCalledOnce();
});

test("a step is retried, and its failure is stored and replayed", async () => {
  const { flows, runAndStop, listSteps } = await createFixture();
  const failAlways = vi.fn(() => Promise.reject(new RangeError("boom")));
  const failOnce = ({ attempt }) => (attempt === 1 ? Promise.reject(new Error("once")) : "ok");
  await runAndStop(async (step) => {
    await step.run("flaky", failOnce, { retries: 3, backoffMs: 1 });
    await expect(step.run("broken", failAlways, { retries: 2, backoffMs: 1 })).rejects.toBeInstanceOf(StepError);
  });

  const message = 'Step "broken" failed: boom';
  const rerun = () => flows.run(FLOW, (step) => step.run("broken", failAlways));
  await expect(rerun()).rejects.toMatchObject({ message, errorName: "RangeError" });
  await expect(rerun()).rejects.toMatchObject({ name: "FlowEndedError", flowStatus: "failed", failureReason: message });
  expect(failAlways).toHaveBeenCalledTimes(3);
  expect(await listSteps()).toMatchObject([
    { name: "flaky", status: "succeeded", attempts: 2 },
    { name: "broken", status: "failed", attempts: 3 },
  ]);
});

test("a repeated name, or a result that JSON would change, is an error that names its cause", async () => {
  const { flows } = await createFixture();
  const cycle = { self: [] };
  cycle.self.push(cycle);
  const cases = [
    [{ at: new Date() }, "result.at is an instance of Date"],
    [new Map(), "result is an instance of Map"],
    [[1, NaN], "result[1] is NaN"],
    [1n, "result is a bigint"],
    [[undefined], "result[0] is undefined"],
    [cycle, "result.self[0] is a circular reference"],
    ["x".repeat(1024 * 1024), "1048578 bytes of JSON, and the limit is 1048576"],
  ];
  const run = flows.run(FLOW, async (step) => {
    for (const [index, [result, message]] of cases.entries())
      await expect(step.run(`case-${index}`, () => result)).rejects.toThrow(message);
    await step.run("twice", () => 1);
    await step.run("twice", () => 2);
  });
  await expect(run).rejects.toThrow('Step name "twice" is used twice');
});

test("results of 1 MiB and more than a page of steps are replayed, and count in the storage quota", async () => {
  const { purser, flows, runAndStop } = await createFixture();
  const results = [Array(262_143).fill('"').join("\\"), Array(400_000).fill(0), ...Array(1100).keys()];
  const runSteps = (step, getResult) =>
    Promise.all(results.map((_, index) => step.run(`é ${index}`, () => getResult(index))));
  await runAndStop((step) => runSteps(step, (index) => results[index]));
  const work = vi.fn();
  const isEqual = await flows.run(FLOW, async (step) => String(await runSteps(step, work)) === String(results));
  expect([isEqual, work.mock.calls.length]).toEqual([true, 0]);
  expect(purser.worker.flowStore.storageMeter.getUsedBytes("scout")).toBeGreaterThan(1_800_000);
});

test("an invalid flow does not fail the flows that share its request", async () => {
  const { flows } = await createFixture();
  const outcomes = await Promise.allSettled([flows.run({ ...FLOW, goal: "" }, () => 1), flows.run(FLOW, () => 2)]);
  expect(outcomes).toMatchObject([{ reason: { message: expect.stringMatching(/^goal: /) } }, { value: 2 }]);
});

test("flows wait for a free slot at the limit on live flows", async () => {
  const { flows } = await createFixture({ flows: { rateLimits: { maxActivePerController: 2 } } });
  const keys = ["a", "b", "c", "d", "e"];
  const runFlow = (key) => flows.run({ ...FLOW, idempotencyKey: key }, (step) => step.run("echo", () => key));
  expect(await Promise.all(keys.map(runFlow))).toEqual(keys);
});

test("a wait begins after the running steps, and later steps begin after it", async () => {
  const { flows, getFlow, submitReview } = await createFixture();
  const getStatus = async () => (await delay(30), (await getFlow()).status);
  const run = flows.run(FLOW, (step) =>
    Promise.all([
      step.run("before", getStatus),
      step.waitForReview("review", { question: "Publish it?" }),
      step.run("after", async () => (await getFlow()).wake.verdict),
    ]),
  );
  await submitReview("approved");
  expect(await run).toEqual(["running", { verdict: "approved", by: "admin" }, "approved"]);
});

test("a sleep, a reply and a callback return their outcomes, and `send` runs once the wait is recorded", async () => {
  const { purser, clock, flows, waitForWait, listSteps } = await createFixture();
  const address = { channel: "slack", threadId: "T1", peer: "U1" };
  const postCallback = ({ url, correlationId }) =>
    fetch(url, { method: "POST", body: JSON.stringify({ correlationId, payload: "green" }) });
  const run = flows.run(FLOW, async (step) => {
    await step.sleep("delay", 60_000);
    const send = () => flows.deliverReply({ ...address, text: "Yes" });
    const { text } = await step.waitForReply("ask", { ...address, send });
    const { payload } = await step.waitForCallback("build", { serviceId: "ci", send: postCallback });
    return [text, payload];
  });
  await waitForWait();
  clock.advance({ minutes: 1 });
  await purser.runJob("dueWake");
  expect(await run).toEqual(["Yes", "green"]);
  const steps = await listSteps();
  expect(steps.map(({ name }) => name)).toEqual(["delay", "ask", "ask/send", "build", "build/send"]);
  expect(steps[0]).toMatchObject({ kind: "sleep", durationMs: 60_000 });
});

test("a wait fails if its `send` does, and the flow can go on", async () => {
  const { flows } = await createFixture();
  const send = () => Promise.reject(new Error("CI is down"));
  const result = await flows.run(FLOW, async (step) => {
    await expect(step.waitForCallback("build", { serviceId: "ci", send })).rejects.toThrow("CI is down");
    return step.run("fallback", () => "built locally");
  });
  expect(result).toBe("built locally");
});

test("a review that is approved while its program is offline for 7 hours is not lost", async () => {
  const { purser, clock, flows, getFlow, waitForWait, submitReview } = await createFixture();
  const controller = new AbortController();
  const flowFunction = async (step) => (await step.waitForReview("review", { question: "Publish it?" })).verdict;
  const firstRun = flows.run({ ...FLOW, signal: controller.signal }, flowFunction);
  await waitForWait();
  controller.abort();
  await expect(firstRun).rejects.toThrow("aborted");
  await submitReview("approved");

  clock.advance({ hours: 7 });
  await purser.runJob("maintenanceSweep");
  expect((await getFlow()).status).toBe("running");
  expect(await flows.run(FLOW, flowFunction)).toBe("approved");
});

test("a woken flow is lost 6 hours after its next heartbeat, or 7 days after its wake", async () => {
  const { purser, clock, scout, admin } = await createFixture();
  const flows = [await scout.createWaiting(createReviewWait()), await scout.createWaiting(createReviewWait())];
  for (const { flowId, waitInstanceId } of flows)
    await admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" });
  await scout.change(flows[0], "ping");
  async function getStatusesAfter(duration) {
    clock.advance(duration);
    await purser.runJob("maintenanceSweep");
    return (await Promise.all(flows.map(scout.read))).map(({ status }) => status);
  }
  expect(await getStatusesAfter({ hours: 7 })).toEqual(["lost", "running"]);
  expect(await getStatusesAfter({ days: 7 })).toEqual(["lost", "lost"]);
});

test("a cancel request aborts the signal of a running step, and ends the flow", async () => {
  const { flows, getFlow } = await createFixture();
  const run = flows.run({ ...FLOW, leaseMs: 2000 }, (step) =>
    step.run("long", (context) => Promise.all([rejectOnAbort(context), flows.requestCancel(step.flowId)]), {
      retries: 5,
    }),
  );
  await expect(run).rejects.toMatchObject({ name: "FlowEndedError", flowStatus: "cancelled" });
  expect((await getFlow()).status).toBe("cancelled");
});

test("a cancel request ends a flow that is waiting", async () => {
  const { flows, waitForWait } = await createFixture();
  const run = flows.run(FLOW, (step) => step.sleep("delay", 60_000)).catch((error) => error.flowStatus);
  await flows.requestCancel((await waitForWait()).flowId);
  expect(await run).toBe("cancelled");
});

test("another change of the flow's revision does not disturb its runner", async () => {
  const { flows, scout, getFlow } = await createFixture();
  const patchState = async () => void (await scout.change(await getFlow(), "state", { statePatch: { n: 1 } }));
  await flows.run(FLOW, (step) => step.run("a", patchState));
  expect(await getFlow()).toMatchObject({ status: "succeeded", stateJson: { n: 1 } });
});

test("a second runner exits or waits while the first is alive", async () => {
  const { flows, createClient } = await createFixture();
  const secondFunction = vi.fn();
  let waitingRun;
  const firstResult = await flows.run({ ...FLOW, leaseMs: 2000 }, (step) =>
    step.run("long", async () => {
      waitingRun = createClient().flows.run(FLOW, secondFunction);
      const exitingRun = createClient().flows.run({ ...FLOW, ifRunning: "exit" }, secondFunction);
      await expect(exitingRun).rejects.toMatchObject({ code: "already_running" });
      await delay(2500);
      return "first";
    }),
  );
  expect([firstResult, await waitingRun]).toEqual(["first", "first"]);
  expect(secondFunction).not.toHaveBeenCalled();
});

test("a partitioned runner is aborted before another takes over, and can then store nothing", async () => {
  const { purser, flows, createClient } = await createFixture();
  let isPartitioned = false;
  const proxyUrl = await startLossyProxy(
    {
      get worker() {
        return isPartitioned ? { url: unusedUrl } : purser.worker;
      },
    },
    () => false,
  );
  const unusedUrl = `http://127.0.0.1:${await findFreePort()}`;
  const events = [];
  const firstRun = createClient(proxyUrl).flows.run({ ...FLOW, leaseMs: 1500 }, (step) =>
    step.run("work", async ({ signal }) => {
      isPartitioned = true;
      await once(signal, "abort");
      events.push("first aborted");
      return "stale";
    }),
  );
  await waitUntil(() => isPartitioned);
  const secondRun = flows.run(FLOW, (step) =>
    step.run("work", async () => {
      events.push("second started");
      isPartitioned = false;
      // Longer than the first runner's backoff, so its result arrives first.
      await delay(2500);
      return "fresh";
    }),
  );
  expect(await Promise.all([firstRun, secondRun])).toEqual(["fresh", "fresh"]);
  expect(events).toEqual(["first aborted", "second started"]);
});

test("a step that fails because the worker restarts runs again without a retry", async () => {
  const { purser, flows } = await createFixture({ env: { PURSER_PORT: String(await findFreePort()) } });
  let restart;
  const result = await flows.run(FLOW, (step) =>
    step.run("call", async ({ attempt }) => {
      if (attempt === 1) await new Promise((resolve) => (restart = purser.restart(() => (resolve(0), delay(300)))));
      return (await fetch(`${purser.worker.url}/healthz`)).status;
    }),
  );
  await restart;
  expect(result).toBe(200);
});

test("a step that a cap refuses through an SDK runs again after the top-up, and shows its cost", async () => {
  const provider = await startFakeProvider();
  const { purser, flows, scout, admin, waitForWait, listSteps } = await createFixture({
    settings: { doors: { openai: { baseUrl: provider.url } } },
    env: { PURSER_KEY_OPENAI: "a-fake-key", PURSER_PORT: String(await findFreePort()) },
  });
  await admin.apply({ action: "caps-adjust", scope: "agent:scout", dailyCapUsd: 0 });
  const openai = new OpenAI({ baseURL: `${purser.worker.url}/doors/openai/v1`, apiKey: scout.token });
  const request = { model: "m", max_tokens: 400, messages: [{ role: "user" as const, content: "Hi" }] };
  const run = flows.run(FLOW, async (step) => {
    await step.run("free", () => 1);
    return step.run("résumé 1", ({ headers, signal }) => openai.chat.completions.create(request, { headers, signal }));
  });
  const { flowId } = await waitForWait();
  await admin.apply({ action: "top-up", scope: "agent:scout", amountUsd: 1 });

  expect((await run).choices[0].message.content).toBe("Hello there");
  expect(await listSteps()).toMatchObject([{ costUsd: 0 }, { attempts: 2, costUsd: 0.006 }]);
  expect((await runCli(purser, ["flows", "show", flowId])).stdout).toMatch(/résumé 1 +run +succeeded +2 .+s +\$0\.006/);
});

test("a step that its budget refuses through the spend client fails if the top-up is rejected", async () => {
  const { flows, spend, admin, submitReview, listSteps } = await createFixture();
  async function spendBudget({ flowId, stepName }) {
    const { reserveId } = await spend.reserve({ ...HOLD, flowId, stepName });
    await spend.settle(reserveId, { inputTokens: 0, outputTokens: 30_000 });
  }
  const run = flows.run({ ...FLOW, budgetUsd: 0.1 }, async (step) => {
    await step.run("first", spendBudget);
    await step.run("second", spendBudget, { retries: 3 });
  });
  const outcome = run.catch((error) => error.message);
  await admin.commit((await submitReview("approved")).plan);
  await submitReview("rejected");
  expect(await outcome).toBe('Step "second" failed: Its top-up was rejected.');
  expect(await listSteps()).toMatchObject([{ costUsd: 0.3 }, { status: "failed", attempts: 1, costUsd: 0 }]);
});
