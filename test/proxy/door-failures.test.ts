import { expect, test, vi } from "vitest";
import { systemClock } from "../../src/lib/clock";
import { sendReply, startStream } from "../support/fake-provider";
import { registerCleanup, waitUntil } from "../support/helpers";
import { buildDefaultReply, formatSseEvent } from "../support/provider-replies";
import { buildBody, startProxy } from "./proxy-fixture";

const resetConnection = (_, response) => void response.socket.resetAndDestroy();
const answerWithStatus =
  (status, error = {}) =>
  (_, response) =>
    sendReply(response, { error }, status);
const answerNormally = (request) => buildDefaultReply(request);

/** Each call's hold is about $0.32, under a $10 cap. */
async function startFailingDoor(answer, options = {}) {
  const proxy = await startProxy({ dailyCapUsd: 10, agent: { keepOutputLimit: true }, ...options });
  proxy.provider.answer = answer;
  const { purser } = proxy;
  return {
    ...proxy,
    async call(fields = {}) {
      const reply = await proxy.callEndpoint("chat", { max_tokens: 32_000, ...fields });
      await proxy.waitForSettledCalls();
      return reply;
    },
    getBookedUsd: async () => (await purser.getBudget()).windows.lifetime.committedUsd,
    getHealth: async () => (await purser.get("/status")).body.doors.find(({ door }) => door === "openai").health,
    listPaidRequests: () => proxy.provider.requests.filter(({ method }) => method === "POST"),
  };
}

/** Puts the burst limiter, which uses the system clock, on `clock`. */
function mockSystemClock(clock) {
  const spies = (["monotonicNow", "setTimer"] as const).map((method) =>
    vi.spyOn(systemClock, method).mockImplementation(clock[method]),
  );
  registerCleanup(() => spies.forEach((spy) => spy.mockRestore()));
}

test("a door that resets every connection books under $1.50 in a minute and $2.50 in an hour, with one alert", async () => {
  const { call, getBookedUsd, getHealth, purser } = await startFailingDoor(resetConnection);
  const statuses = [];
  for (let count = 0; count < 5; count++) statuses.push((await call()).status);
  expect(statuses).toEqual([502, 502, 502, 503, 503]);
  expect(await call()).toMatchObject({ refusal: "door-unavailable", headers: { "retry-after": "30" } });
  expect(await getHealth()).toMatchObject({ state: "unavailable", callCount: 3, errorRate: 1 });

  for (let seconds = 30; seconds <= 3600; seconds += 30) {
    purser.clock.advance({ seconds: 30 });
    await call();
    if (seconds === 60) expect(await getBookedUsd()).toBeLessThan(1.5);
  }
  expect(await getBookedUsd()).toBeLessThan(2.5);
  expect(purser.listAlerts("door-failing")).toMatchObject([{ fields: { door: "openai", paused: true } }]);
});

test("of 25 concurrent calls, three reach a door that resets every connection, and one probes it later", async () => {
  const { callEndpoint, call, provider, purser, getBookedUsd, listPaidRequests } =
    await startFailingDoor(answerNormally);
  mockSystemClock(purser.clock);
  await call();
  provider.answer = resetConnection;
  const sendBurst = async () =>
    (await Promise.all(Array.from({ length: 25 }, () => callEndpoint("chat", { max_tokens: 32_000 }))))
      .map(({ status }) => status)
      .sort();

  expect(await sendBurst()).toEqual([...Array(3).fill(502), ...Array(22).fill(503)]);
  purser.clock.advance({ seconds: 30 });
  expect(await sendBurst()).toEqual([502, ...Array(24).fill(503)]);
  expect(listPaidRequests()).toHaveLength(5);
  expect(await getBookedUsd()).toBeLessThan(1.5);
});

test("a burst to a slow door is delayed for one second, and then runs in parallel", async () => {
  const { callEndpoint, call, provider, purser } = await startFailingDoor(answerNormally);
  mockSystemClock(purser.clock);
  await call();
  const completeCallbacks = provider.holdCalls();
  const replies = Array.from({ length: 10 }, () => callEndpoint("chat", { max_tokens: 32_000 }));
  await waitUntil(() => purser.worker.ledger.openHoldCount === 10 && completeCallbacks.length === 3);
  purser.clock.advance({ seconds: 1 });
  await waitUntil(() => completeCallbacks.length === 10);
  completeCallbacks.forEach((complete) => complete());
  expect((await Promise.all(replies)).map(({ status }) => status)).toEqual(Array(10).fill(200));
});

test("error statuses between resets do not keep the breaker closed", async () => {
  const { call, provider } = await startFailingDoor(resetConnection);
  for (const answer of [
    resetConnection,
    answerWithStatus(500),
    resetConnection,
    answerWithStatus(400),
    resetConnection,
  ]) {
    provider.answer = answer;
    await call();
  }
  expect((await call()).refusal).toBe("door-unavailable");
});

test("streams that end without content open the breaker", async () => {
  const { call } = await startFailingDoor((_, response) => void startStream(response).end());
  for (let count = 0; count < 3; count++) await call({ stream: true });
  expect((await call()).refusal).toBe("door-unavailable");
});

test("a successful probe closes the breaker, with one alert", async () => {
  const { call, provider, purser, getHealth } = await startFailingDoor(resetConnection);
  for (let count = 0; count < 3; count++) await call();
  provider.answer = answerNormally;
  purser.clock.advance({ seconds: 30 });
  expect([(await call()).status, (await call()).status]).toEqual([200, 200]);
  expect(await getHealth()).toMatchObject({ state: "ok", errorRate: 0.6, problem: null });
  expect(purser.listAlerts("door-recovered")).toHaveLength(1);
});

test("a door is probed before its backoff ends once its model list answers again", async () => {
  const { call, provider, purser } = await startFailingDoor(resetConnection);
  const recordFreeCheck = vi.spyOn(purser.worker.circuitBreakers, "recordFreeCheck");
  for (let count = 0; count < 4; count++) await call();
  await waitUntil(() => recordFreeCheck.mock.calls.length === 1);
  provider.answer = (request) => (request.method === "GET" ? { data: [] } : answerNormally(request));
  purser.clock.advance({ seconds: 10 });
  await waitUntil(async () => (await call()).status === 200);
});

test("resets at a free door raise an alert, and do not pause it", async () => {
  const { sendRequest, purser } = await startFailingDoor(resetConnection, {
    steps: [{ action: "go-live", door: "local", free: true }],
  });
  for (let count = 0; count < 5; count++)
    expect((await sendRequest("/doors/local/v1/chat/completions", buildBody("chat"))).status).toBe(502);
  await waitUntil(() => purser.listAlerts("door-failing").length > 0);
  expect(purser.listAlerts("door-failing")).toMatchObject([{ fields: { door: "local", paused: false } }]);
});

test.each([
  [401, "Incorrect API key provided"],
  [400, "API key not valid. Please pass a valid API key."],
])(
  "25 calls whose key is rejected with %i raise one alert that names the door and the status",
  async (status, message) => {
    const { call, purser, getHealth, getBookedUsd } = await startFailingDoor(answerWithStatus(status, { message }));
    for (let count = 0; count < 25; count++) expect((await call()).status).toBe(status);
    expect(purser.listAlerts("door-failing")).toMatchObject([
      { text: expect.stringMatching(`openai.*${status}[^]*rejects its key`) },
    ]);
    expect(
      purser.logLines.filter((line) => line.includes(`status ${status}`) && line.includes("Door openai")),
    ).not.toEqual([]);
    expect(await getHealth()).toMatchObject({ state: "failing", callCount: 25, errorRate: 1 });
    expect(await getBookedUsd()).toBe(0);
  },
);

test("an agent's invalid requests do not mark the door as failing", async () => {
  const { call, getHealth } = await startFailingDoor(answerWithStatus(400, { message: "messages is empty" }));
  for (let count = 0; count < 5; count++) await call();
  expect(await getHealth()).toMatchObject({ state: "ok", errorRate: 0 });
});

test("errors in responses with status 200 mark the door as failing", async () => {
  const { call, getHealth } = await startFailingDoor(answerWithStatus(200, { code: 429 }));
  for (let count = 0; count < 4; count++) expect((await call()).status).toBe(200);
  expect(await getHealth()).toMatchObject({ state: "failing" });
});

test("a call that started before an outage does not end it", async () => {
  const { callEndpoint, provider, purser, getHealth } = await startFailingDoor(answerNormally, { dailyCapUsd: 100 });
  const completeCallbacks = provider.holdCalls();
  const slowReply = callEndpoint("chat");
  await waitUntil(() => completeCallbacks.length === 1);
  purser.clock.advance({ seconds: 5 });
  provider.answer = answerWithStatus(503);
  for (let count = 0; count < 3; count++) await callEndpoint("chat");
  completeCallbacks[0]();
  await slowReply;
  expect(await getHealth()).toMatchObject({ state: "failing", callCount: 4 });
});

test("status, metrics and the list of calls show a door's errors and durations", async () => {
  const { call, provider, purser, getHealth } = await startFailingDoor(answerWithStatus(503));
  await call();
  provider.answer = (request) => (purser.clock.advance({ seconds: 2 }), answerNormally(request));
  for (let count = 0; count < 3; count++) await call();

  expect(await getHealth()).toEqual({
    state: "ok",
    callCount: 4,
    errorRate: 0.25,
    medianDurationMs: 2000,
    problem: null,
  });
  expect((await purser.listCalls()).slice(2)).toMatchObject([
    { httpStatus: 200, durationMs: 2000 },
    { httpStatus: 503, durationMs: 0 },
  ]);
  expect((await purser.get("/metrics")).body.split("\n")).toEqual(
    expect.arrayContaining([
      'purser_door_healthy{door="openai"} 1',
      'purser_door_error_ratio{door="openai"} 0.25',
      'purser_door_median_duration_seconds{door="openai"} 2',
      'purser_door_calls_total{door="openai",outcome="error"} 1',
      'purser_door_duration_seconds_total{door="openai"} 6',
    ]),
  );
});

test("every call to a free door is aborted when its client disconnects", async () => {
  let closedCount = 0;
  const { startRequest, provider, purser, waitForSettledCalls } = await startFailingDoor(
    ({ json }, response) => {
      response.on("close", () => closedCount++);
      if (json.stream) startStream(response).flushHeaders();
    },
    { steps: [{ action: "go-live", door: "local", free: true }] },
  );
  const calls = Array.from({ length: 40 }, (_, index) =>
    startRequest("/doors/local/v1/chat/completions", buildBody("chat", { stream: index % 2 === 0 })),
  );
  await waitUntil(() => provider.requests.length === 40);
  for (const { request } of calls) request.destroy();
  await waitUntil(() => closedCount === 40);
  await waitForSettledCalls();
  expect(purser.listAlerts("door-failing")).toEqual([]);
});

test.each(["before", "after"])(
  "a provider that stops billing is aborted after 5 s, if it names its upstream %s then",
  async (time) => {
    let upstream;
    const { startCall, purser, waitForSettledCalls } = await startFailingDoor(
      (_, response) => void (upstream = startStream(response)).flushHeaders(),
    );
    const sendEvent = () =>
      upstream.write(formatSseEvent({ provider: "OpenAI", choices: [{ delta: { content: "Hello" } }] }));
    const { request, response } = startCall("openrouter", { stream: true, max_tokens: 32_000 });
    const incoming = (await response).on("error", () => {});
    if (time === "before") await new Promise((resolve) => (incoming.once("data", resolve), sendEvent()));
    const setTimer = vi.spyOn(purser.clock, "setTimer");
    request.destroy();
    await waitUntil(() => setTimer.mock.calls.some(([delayMs]) => delayMs === 5000));

    purser.clock.advance(4999);
    expect(await purser.listCalls()).toMatchObject([{ state: "open" }]);
    purser.clock.advance(1);
    if (time === "after") sendEvent();
    await waitUntil(() => upstream.destroyed);
    const [call] = await waitForSettledCalls();
    expect(call.estimated).toBe(true);
    expect(call.costUsd).toBeGreaterThan(0.02);
    expect(call.costUsd).toBeLessThan(0.03);
  },
);

async function expectReportedError(purser) {
  await waitUntil(() => purser.logLines.some((line) => line.includes("injected bug")));
  expect((await purser.get("/healthz")).body.status).toBe("degraded");
}

const throwInjectedBug = () => {
  throw new TypeError("injected bug");
};

test("an exception in a settle is logged and degrades health, and the hold expires", async () => {
  const { callEndpoint, purser } = await startFailingDoor(answerNormally);
  vi.spyOn(purser.worker.ledger, "settleCall").mockImplementation(throwInjectedBug);
  expect((await callEndpoint("chat")).status).toBe(200);
  await expectReportedError(purser);
  purser.clock.advance({ minutes: 16 });
  await purser.runJob("reserveExpiry");
  expect(await purser.listCalls()).toMatchObject([{ state: "expired", estimated: true }]);
});

test("an exception in admission is logged and degrades health, and the call is refused without a hold", async () => {
  const { callEndpoint, purser, provider } = await startFailingDoor(answerNormally);
  const spy = vi.spyOn(purser.worker.circuitBreakers, "recordAdmission").mockImplementation(throwInjectedBug);
  expect((await callEndpoint("chat")).refusal).toBe("ledger-error");
  await expectReportedError(purser);
  expect([provider.requests, await purser.listCalls()]).toEqual([[], []]);
  spy.mockRestore();
  expect((await callEndpoint("chat")).status).toBe(200);
});

test("an exception between admission and sending books nothing", async () => {
  const { callEndpoint, purser, waitForSettledCalls } = await startFailingDoor(answerNormally);
  vi.spyOn(purser.worker.circuitBreakers, "blocksCall").mockImplementationOnce(throwInjectedBug);
  expect((await callEndpoint("chat")).status).toBe(500);
  await expectReportedError(purser);
  expect(await waitForSettledCalls()).toMatchObject([{ costUsd: 0 }]);
});
