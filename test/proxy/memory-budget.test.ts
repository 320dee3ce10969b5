import { expect, test, vi } from "vitest";
import { createMemoryLease, MEGABYTE, MemoryBudget } from "../../src/proxy/memory-budget";
import { createFakeClock } from "../support/clock";
import { startStream } from "../support/fake-provider";
import { registerCleanup, waitUntil } from "../support/helpers";
import { buildBody, ENDPOINTS, startProxy } from "./proxy-fixture";

function createBudget() {
  const clock = createFakeClock();
  const budget = new MemoryBudget(clock);
  function acquire(agent, megabytes) {
    const lease = createMemoryLease(agent, "request");
    return { lease, wait: budget.acquire(lease, megabytes * MEGABYTE) };
  }
  return { clock, budget, acquire };
}

test("an agent beyond its share waits until memory is freed, while another agent proceeds", async () => {
  const { budget, acquire } = createBudget();
  const granted = [acquire("a", 32), acquire("a", 32), acquire("a", 32)];
  const { wait } = acquire("a", 32);
  expect([...granted.map(({ wait }) => wait), wait]).toEqual([undefined, undefined, undefined, expect.any(Promise)]);
  expect(acquire("b", 32).wait).toBeUndefined();
  for (const { lease } of granted) budget.release(lease);
  await wait;
});

test("a small request proceeds however much other agents use", () => {
  const { budget, acquire } = createBudget();
  for (let index = 0; index < 20; index++) budget.charge(acquire(`agent-${index}`, 32).lease, 32 * MEGABYTE);
  expect(acquire("other", 0.5).wait).toBeUndefined();
});

test("a request that waits for 5 minutes is refused, and a response is read on", async () => {
  const { clock, budget } = createBudget();
  const [requestWait, responseWait] = ["request", "response"].map((kind) => {
    const [, wait] = [200, 1].map((megabytes) => {
      const lease = createMemoryLease("a", kind);
      budget.charge(lease, megabytes * MEGABYTE);
      return budget.acquire(lease, 0);
    });
    return wait;
  });
  clock.advance({ minutes: 5 });
  await expect(requestWait).rejects.toMatchObject({ code: "unavailable" });
  await expect(responseWait).resolves.toBeUndefined();
});

test("an agent with too many paused requests is refused at once", async () => {
  const { acquire } = createBudget();
  acquire("a", 200);
  for (let count = 0; count <= 400; count++) acquire("a", 1);
  await expect(acquire("a", 1).wait).rejects.toMatchObject({ code: "unavailable" });
});

test("a response that is paused for memory resumes, and arrives whole", async () => {
  const proxy = await startProxy();
  const { acquire } = MemoryBudget.prototype;
  const spy = vi.spyOn(MemoryBudget.prototype, "acquire").mockImplementation(function (lease, addedBytes) {
    return lease.kind === "response"
      ? new Promise((resolve) => setImmediate(resolve))
      : acquire.call(this, lease, addedBytes);
  });
  registerCleanup(() => spy.mockRestore());
  const text = `data: {"choices":[{"delta":{"content":"${"x".repeat(MEGABYTE)}"}}]}\n\ndata: [DONE]\n\n`;
  proxy.provider.answer = (_, response) => void startStream(response).end(text);
  const reply = await proxy.callEndpoint("chat", { stream: true });
  expect([reply.isComplete, reply.text === text]).toEqual([true, true]);
});

test("a third agent is served while two others each queue 33 bodies of 4 MB", async () => {
  const proxy = await startProxy({ dailyCapUsd: 1000 });
  const body = Buffer.from(JSON.stringify(buildBody("chat", { user: "x".repeat(4 * MEGABYTE) })));
  for (const name of ["first", "second"]) {
    const { token } = await proxy.purser.addAgent(name, { topUpWaitSeconds: 240 });
    await proxy.purser.apply({ action: "caps-adjust", scope: `agent:${name}`, dailyCapUsd: 0.001 });
    for (let count = 0; count < 33; count++) proxy.startRequest(ENDPOINTS.chat[0], body, { token });
  }
  await waitUntil(() => proxy.purser.listAlerts("cap-refused").length === 2);
  for (let count = 0; count < 3; count++) expect((await proxy.sendRequest(ENDPOINTS.chat[0], body)).status).toBe(200);
});
