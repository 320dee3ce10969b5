import { expect, test } from "vitest";
import { ALERT_SCHEMAS } from "../../../src/contracts/alerts";
import { startPurser } from "../../support/purser";

const listCapAlertKinds = (purser) => purser.alerts.map(({ kind }) => kind).filter((kind) => kind.startsWith("cap-"));

test("threshold alerts are raised on booked spend, once for each scope, window and cap", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  const { reserveId } = (await purser.reserveUsd(0.95)).body;
  await purser.reserveUsd(0.1);
  await purser.settle({ reserveId, outputTokens: 40_000 });
  expect(listCapAlertKinds(purser)).toEqual([]);

  for (let index = 0; index < 6; index++) await purser.spendUsd(0.1);
  expect(listCapAlertKinds(purser)).toEqual(["cap-50", "cap-80"]);
  expect(purser.listAlerts("cap-80")[0].text).toContain("$0.80 of the $1.00 overall daily cap");

  purser.clock.advance({ days: 1 });
  await purser.spendUsd(0.5);
  expect(listCapAlertKinds(purser)).toEqual(["cap-50", "cap-80", "cap-50"]);
});

test("a cap that refuses 200 calls, then 200 more after a restart, raises one alert", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(1);
  const sendRefusedCalls = () => Promise.all(Array.from({ length: 200 }, () => purser.reserveUsd(0.1)));

  await sendRefusedCalls();
  await purser.restart();
  await sendRefusedCalls();

  expect(purser.listAlerts("cap-refused")).toMatchObject([
    { urgent: true, actions: [{ kind: "top-up" }, { kind: "freeze", scope: "all" }] },
  ]);
});

test("a top-up or a new cap allows the cap-refused alert to be raised again", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.reserveUsd(9);
  await purser.apply({ action: "top-up", amountUsd: 2 });
  await purser.reserveUsd(9);
  await purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 3 });
  await purser.reserveUsd(9);
  expect(purser.listAlerts("cap-refused")).toHaveLength(3);
});

test("other refusals raise one alert a day for each reason, door and model", async () => {
  const purser = await startPurser();
  for (const modelId of ["x", "X", "y"]) await purser.reserve({ modelId });
  expect(purser.listAlerts("refused-unknown-price")).toHaveLength(2);

  purser.clock.advance({ days: 1 });
  await purser.reserve({ modelId: "x" });
  expect(purser.listAlerts("refused-unknown-price")).toHaveLength(3);
});

test("neither a repeated freeze nor a call that it refuses raises an alert", async () => {
  const purser = await startPurser();
  await purser.reserve({ modelId: "x" });

  await purser.freeze();
  await purser.freeze();
  await purser.reserve();
  expect(purser.alerts.slice(-2).map(({ kind }) => kind)).toEqual(["refused-unknown-price", "freeze"]);
});

test("refusals of 100 unknown models raise only 25 alerts", async () => {
  const purser = await startPurser();
  await Promise.all(Array.from({ length: 100 }, (_, index) => purser.reserve({ modelId: `unknown-${index}` })));
  expect(purser.listAlerts("refused-unknown-price")).toHaveLength(25);
});

test("an agent that spends more than a quarter of its lowest daily cap in ten minutes raises a runaway alert", async () => {
  const purser = await startPurser({ dailyCapUsd: 100 });
  const scout = await purser.addAgent("scout");
  await purser.apply({ action: "caps-adjust", scope: "scout", dailyCapUsd: 8 });

  await scout.spendUsd(1.5);
  purser.clock.advance({ minutes: 11 });
  await scout.spendUsd(1.5);
  expect(purser.listAlerts("runaway")).toEqual([]);

  await purser.restart();
  await scout.spendUsd(1);
  await scout.spendUsd(1);
  expect(purser.listAlerts("runaway")).toMatchObject([
    {
      urgent: true,
      text: expect.stringMatching(/scout spent \$2.50 .* "m"/),
      actions: [{ kind: "freeze", scope: "agent:scout" }],
    },
  ]);
});

test("runaway.freeze freezes only that agent, and the same spend does not freeze it again after an unfreeze", async () => {
  const purser = await startPurser({ settings: { spend: { runaway: { usdPer10Min: 1, freeze: true } } } });
  const scout = await purser.addAgent("scout");

  await scout.spendUsd(1.1);
  expect((await scout.reserve()).body.reason).toBe("frozen");
  expect((await purser.reserve()).status).toBe(201);

  await purser.apply({ action: "unfreeze", scope: "scout" });
  await scout.spendUsd(0.1);
  expect((await purser.getBudget("agent:scout")).frozen).toBe(false);
});

test("status reports the spend rate, and when that rate exhausts the daily cap", async () => {
  const purser = await startPurser({ dailyCapUsd: 10 });
  await purser.spendUsd(2);

  expect((await purser.get("/status")).body.burn).toMatchObject({
    usdPerHour: 2,
    dayRunsOutAt: Date.parse("2024-07-01T13:00:00Z"),
    monthRunsOutAt: null,
  });
  purser.clock.advance({ hours: 1 });
  expect((await purser.get("/status")).body.burn).toMatchObject({ usdPerHour: 0, dayRunsOutAt: null });
});

test("a cap-refused alert names every exceeded cap, and suggests a top-up that admits the call", async () => {
  const purser = await startPurser({ dailyCapUsd: 10 });
  const scout = await purser.addAgent("scout");
  await purser.apply({ action: "caps-adjust", scope: "scout", monthlyCapUsd: 10.5 });
  await scout.spendUsd(4);
  await scout.reserveUsd(17);

  const [{ text, actions }] = purser.listAlerts("cap-refused");
  expect(text).toMatch(/daily cap.*also exceed the \$10.50 monthly cap of agent:scout, which resets 1 Aug/s);
  await purser.apply({ action: "top-up", scope: actions[0].scope, amountUsd: actions[0].amountUsd });
  expect((await scout.reserveUsd(17)).status).toBe(201);
});

test("a cap-80 alert carries the call and the cap as fields", async () => {
  const purser = await startPurser({ dailyCapUsd: 10 });
  await purser.spendUsd(8.5);

  expect(purser.listAlerts("cap-80")[0].fields).toEqual({
    agent: "admin",
    door: "openai",
    modelId: "m",
    cap: {
      scope: "all",
      window: "daily",
      capUsd: 10,
      bookedUsd: 8.5,
      remainingUsd: 1.5,
      resetsAt: Date.parse("2024-07-02T00:00:00Z"),
    },
    suggestedTopUpUsd: 6,
    timezone: "UTC",
  });
});

test("the fields of each spend alert match its schema after a JSON round trip", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(0.5);
  await purser.spendUsd(0.3);
  const { reserveId } = (await purser.reserveUsd(0.1)).body;
  await purser.settle({ reserveId, outputTokens: 50_000 });
  await purser.reserve();
  await purser.reserve({ modelId: "unknown" });
  await purser.freeze();
  for (const days of [40, 10]) {
    await purser.restart(() => purser.clock.advance({ days }));
    await purser.runJob("stalePrice");
  }

  const expectedKinds = [
    "cap-50",
    "cap-80",
    "cap-passed",
    "cap-refused",
    "overrun",
    "runaway",
    "refused-unknown-price",
    "freeze",
    "price-notice",
    "stale-price",
  ];
  for (const kind of expectedKinds) {
    const [{ fields }] = purser.listAlerts(kind);
    expect(ALERT_SCHEMAS[kind].parse(JSON.parse(JSON.stringify(fields))), kind).toEqual(fields);
  }
});

test("a freeze alert names the actor in plain terms, and shows the reason on one line", async () => {
  const purser = await startPurser();
  await purser.worker.freezes.freeze({ scope: "key:openai", actor: "cli", reason: " key\n\u202e leaked " });

  expect(purser.listAlerts("freeze")[0].text).toContain(
    'Spending of key:openai was frozen from the terminal ("key leaked").',
  );
});
