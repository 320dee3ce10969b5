import { expect, test } from "vitest";
import { ADMIN_CALLER } from "../../src/domain/auth/agents";
import { createDeclaredReservation } from "../../src/domain/spend/reservation";
import { PIN } from "../support/api";
import { createFakeClock } from "../support/clock";
import { waitUntil } from "../support/helpers";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { startFakeServer, createLiteLlmEntry } from "./support";

const DAY_MS = 86_400_000;
const OPENAI_COSTS_PATH = "/v1/organization/costs";
const ANTHROPIC_COSTS_PATH = "/v1/organizations/cost_report";

/** Routes that report `billedUsdByDate` in OpenAI's and Anthropic's formats: one day per page, in two line items. */
function createCostReportRoutes(billedUsdByDate) {
  const buildPage = (page, from, to, buildBucket) => {
    const dayStart = Number(page ?? from);
    const usd = billedUsdByDate[new Date(dayStart).toISOString().slice(0, 10)] ?? 0;
    const hasMore = dayStart + DAY_MS < to;
    return {
      data: [buildBucket(dayStart, [usd / 2, usd / 2])],
      has_more: hasMore,
      next_page: hasMore ? String(dayStart + DAY_MS) : null,
    };
  };
  return {
    [OPENAI_COSTS_PATH]: ({ query }) =>
      buildPage(query.page, query.start_time * 1000, query.end_time * 1000, (dayStart, items) => ({
        start_time: dayStart / 1000,
        end_time: (dayStart + DAY_MS) / 1000,
        results: items.map((value) => ({ amount: { value, currency: "usd" } })),
      })),
    [ANTHROPIC_COSTS_PATH]: ({ query }) =>
      buildPage(query.page, Date.parse(query.starting_at), Date.parse(query.ending_at), (dayStart, items) => ({
        starting_at: new Date(dayStart).toISOString(),
        results: items.map((usd) => ({ amount: (usd * 100).toFixed(4), currency: "USD" })),
      })),
  };
}

async function startWithBillingApi(door, routes, options = {}) {
  const server = await startFakeServer(routes);
  const env = {
    [door === "openrouter" ? "PURSER_KEY_OPENROUTER" : `PURSER_ADMIN_KEY_${door.toUpperCase()}`]: "sk-reports-key",
  };
  const settings = {
    timezone: "Asia/Tokyo",
    ...options.settings,
    doors: { [door]: { baseUrl: server.url }, ...options.settings?.doors },
  };
  const purser = await startPurser({ doors: [door], env, ...options, settings });
  const getView = async () =>
    (await purser.get("/routing-spend/reconciliation")).body.doors.find((view) => view.door === door);
  const runReconciliation = async () => (await purser.runJob("reconcile"), getView());
  return { server, purser, getView, runReconciliation, listOverBilledAlerts: () => purser.listAlerts("over-billed") };
}

test.each([
  ["openai", { authorization: "Bearer sk-reports-key" }],
  ["anthropic", { "x-api-key": "sk-reports-key", "anthropic-version": "2023-06-01" }],
])("%s's report is compared by UTC day, and late data that exceeds the ledger alerts once", async (door, headers) => {
  const billedUsdByDate = { "2024-06-30": 99, "2024-07-01": 2 };
  const { server, purser, runReconciliation, listOverBilledAlerts } = await startWithBillingApi(
    door,
    createCostReportRoutes(billedUsdByDate),
  );
  await purser.spendUsd(2, { door });
  purser.clock.set("2024-07-02T16:00:00Z");
  await purser.spendUsd(3, { door });

  expect(await runReconciliation()).toMatchObject({
    status: "reconciled",
    days: [
      { day: "2024-07-01", billedUsd: 2, bookedUsd: 2 },
      { day: "2024-07-02", billedUsd: 0, bookedUsd: 3 },
    ],
  });
  expect(server.requests[0].headers).toMatchObject(headers);

  purser.clock.set("2024-07-04T12:00:00Z");
  Object.assign(billedUsdByDate, { "2024-07-01": 2.015, "2024-07-02": 4.5 });
  expect(await runReconciliation()).toMatchObject({ status: "over-billed", billedUsd: 6.515, bookedUsd: 5 });
  await purser.restart();
  await runReconciliation();
  expect(listOverBilledAlerts()).toHaveLength(1);
  expect(listOverBilledAlerts()[0].text).toMatch(
    /billed \$1\.50 more .*\n• 2024-07-02 \(UTC\): billed \$4\.50, booked \$3\.00\nEither/,
  );

  billedUsdByDate["2024-07-02"] = 6;
  await runReconciliation();
  expect(listOverBilledAlerts()).toHaveLength(2);
});

test("open holds and calls that span midnight are not excess, but spend that bypasses the proxy is", async () => {
  const billedUsdByDate = { "2024-07-02": 2.5 };
  const clock = createFakeClock("2024-07-01T23:59:00Z");
  const { purser, runReconciliation, listOverBilledAlerts } = await startWithBillingApi(
    "openai",
    createCostReportRoutes(billedUsdByDate),
    { clock },
  );
  await purser.spendUsd(2);
  clock.set("2024-07-02T00:10:00Z");
  await purser.reserveUsd(0.6);
  expect((await runReconciliation()).status).toBe("reconciled");

  billedUsdByDate["2024-07-01"] = 2;
  expect((await runReconciliation()).status).toBe("over-billed");
  expect(listOverBilledAlerts()).toHaveLength(1);
});

test("doors with the same admin key share one bill, and a door with no key is not reconciled", async () => {
  const server = await startFakeServer(createCostReportRoutes({ "2024-07-01": 3 }));
  const doors = { openai: { baseUrl: server.url }, second: { wire: "openai", baseUrl: server.url } };
  const purser = await startPurser({
    doors: ["openai", "second", "anthropic", "groq"],
    settings: { doors },
    env: { PURSER_ADMIN_KEY_OPENAI: "sk-reports-key", PURSER_ADMIN_KEY_SECOND: "sk-reports-key" },
  });
  await purser.spendUsd(1);
  await purser.spendUsd(2, { door: "second" });

  const { code, stdout } = await runCli(purser, ["spend", "reconcile", "--json"]);
  expect(code).toBe(0);
  expect(JSON.parse(stdout).doors).toMatchObject([
    { door: "anthropic", status: "not reconciled", reason: "PURSER_ADMIN_KEY_ANTHROPIC is not set" },
    { door: "groq", status: "not reconciled" },
    { door: "openai", status: "reconciled", sharedWith: ["second"], billedUsd: 3, bookedUsd: 3 },
    { door: "second", status: "reconciled" },
  ]);
});

test("an unreadable report gives the status 'not reconciled', and the key is not logged", async () => {
  const { server, purser, runReconciliation } = await startWithBillingApi("openai", createCostReportRoutes({}));
  expect((await runReconciliation()).status).toBe("reconciled");
  const euroReport = { data: [{ start_time: 1719792000, results: [{ amount: { value: 1, currency: "eur" } }] }] };

  for (const [report, reason] of [
    [(_, response) => response.writeHead(401).end("Bad key sk-reports-key"), /status 401: the key is invalid/],
    [(_, response) => response.writeHead(302, { location: "/elsewhere" }).end(), /status 302/],
    ["<html>", /not JSON/],
    [euroReport, /must be USD/],
    [{ data: [], has_more: true, next_page: "again" }, /more than 50 pages/],
  ]) {
    server.routes[OPENAI_COSTS_PATH] = report;
    expect(await runReconciliation()).toMatchObject({
      status: "not reconciled",
      reason: expect.stringMatching(reason),
    });
  }
  expect(purser.listAlerts("job-failed")).toHaveLength(1);
  expect(purser.logLines.join("") + JSON.stringify(purser.alerts)).not.toContain("sk-reports-key");
});

test("an unresponsive billing API blocks neither admission nor shutdown", async () => {
  const { server, purser } = await startWithBillingApi("openai", { [OPENAI_COSTS_PATH]: () => undefined });
  const pendingJob = purser.runJob("reconcile");
  await waitUntil(() => server.requests.length > 0);
  expect((await purser.reserve()).status).toBe(201);
  await purser.worker.stop();
  await pendingJob;
});

test("OpenRouter's pendingJob totals complete a day with the amount billed after its last fetch", async () => {
  const data = { usage: 101, usage_daily: 1 };
  const { purser, runReconciliation, listOverBilledAlerts } = await startWithBillingApi("openrouter", {
    "/v1/key": { data },
  });
  await purser.spendUsd(1, { door: "openrouter" });
  expect((await runReconciliation()).days).toEqual([
    { day: "2024-07-01", billedUsd: 1, bookedUsd: 1, overBilled: false },
  ]);

  purser.clock.set("2024-07-02T00:00:01Z");
  expect((await runReconciliation()).days).toHaveLength(1);

  purser.clock.set("2024-07-02T12:00:00Z");
  await purser.spendUsd(2, { door: "openrouter" });
  purser.clock.set("2024-07-03T06:00:00Z");
  Object.assign(data, { usage: 108, usage_daily: 0 });
  expect((await runReconciliation()).days).toMatchObject([
    { day: "2024-07-01/2024-07-02", billedUsd: 8, bookedUsd: 3, overBilled: true },
    { day: "2024-07-03", billedUsd: 0 },
  ]);
  expect(listOverBilledAlerts()).toHaveLength(1);
});

async function bookHalfDollar({ worker }, providerId, estimated) {
  const request = { door: "openrouter", modelId: "m", inputTokens: 0, maxOutputTokens: 50_000 };
  const { call } = await worker.admissionController.reserve(
    createDeclaredReservation(request, ADMIN_CALLER, new Map()),
  );
  const settlement = { usage: { output: 50_000 }, costNanos: 500_000_000n, estimated, providerId };
  await worker.store.write((transaction) => worker.ledger.settleCall(transaction, call, settlement));
}

test("a correction of an estimated booking is offered once, and is booked only with the PIN", async () => {
  const generations = { "gen-1": { total_cost: 0.002, is_byok: true, upstream_inference_cost: 0.04 } };
  const { purser, runReconciliation, getView } = await startWithBillingApi("openrouter", {
    "/v1/key": { data: { usage: 0, usage_daily: 0 } },
    "/v1/generation": ({ query: { id } }, response) =>
      generations[id] ? { data: generations[id] } : response.writeHead(404).end(),
  });
  for (const providerId of ["gen-1", "gen-2"]) await bookHalfDollar(purser, providerId, true);
  const listOffers = () => purser.listAlerts("correction-offer");
  const getCommittedUsd = async () => (await purser.getBudget()).windows.lifetime.committedUsd;

  await runReconciliation();
  expect((await runReconciliation()).corrections).toMatchObject([{ bookedUsd: 0.5, trueUsd: 0.042 }]);
  expect(listOffers()).toHaveLength(1);
  expect(await getCommittedUsd()).toBe(1);
  await purser.apply(listOffers()[0].actions[0].request);
  expect(await getCommittedUsd()).toBe(0.542);

  generations["gen-2"] = { total_cost: 0.1, upstream_inference_cost: 0.1 };
  expect((await runCli(purser, ["spend", "reconcile", "--correct"], PIN)).stdout).toContain(
    "$0.50 (estimated) → $0.10",
  );
  expect(await getCommittedUsd()).toBe(0.142);
  expect((await getView()).corrections).toEqual([]);
});

test("a call with exact usage can be corrected, and raises an alert only if it was booked too low", async () => {
  const costsById = { lower: 0.3, equal: 0.5, higher: 0.6 };
  const { purser, runReconciliation } = await startWithBillingApi("openrouter", {
    "/v1/key": { data: { usage: 1.4, usage_daily: 1.4 } },
    "/v1/generation": ({ query }) => ({ data: { total_cost: costsById[query.id] } }),
  });
  for (const providerId of Object.keys(costsById)) await bookHalfDollar(purser, providerId, false);

  const { corrections, correctionPlan } = await runReconciliation();
  expect(corrections.map(({ trueUsd }) => trueUsd)).toEqual([0.3, 0.6]);
  expect(purser.listAlerts("correction-offer")).toMatchObject([{ actions: [{ request: { costUsd: 0.6 } }] }]);
  await purser.apply(correctionPlan);
  expect(await runReconciliation()).toMatchObject({ billedUsd: 1.4, bookedUsd: 1.4, corrections: [] });
});

test("no feed, credit, discount or provider report affects admission", async () => {
  const feed = await startFakeServer({
    "/list": { m: createLiteLlmEntry(0.01, 0.01), unapproved: createLiteLlmEntry(1, 1) },
  });
  const billedUsdByDate = {};
  const settings = {
    priceFeeds: [{ format: "litellm", url: `${feed.url}/list` }],
    reports: { credits: [{ door: "openai", amountUsd: 1000 }], discounts: [{ door: "openai", percent: 100 }] },
  };
  const { purser, runReconciliation } = await startWithBillingApi("openai", createCostReportRoutes(billedUsdByDate), {
    settings,
    dailyCapUsd: 1,
  });
  await purser.spendUsd(0.6);
  const readAdmissionState = async () => [
    await purser.getBudget(),
    (await purser.get("/routing-spend/prices")).body,
    await purser.listCalls(),
  ];
  const initialState = await readAdmissionState();

  for (const usd of [0, 500]) {
    billedUsdByDate["2024-07-01"] = usd;
    expect((await runReconciliation()).billedUsd).toBe(usd);
    await purser.runJob("priceRefresh");
    expect((await purser.get("/routing-spend/summary")).body).toMatchObject({ totalUsd: 0.6, netUsd: 0 });
    expect(await readAdmissionState()).toEqual(initialState);
  }
  expect(purser.listAlerts("price-drift")).toHaveLength(1);
  expect((await purser.reserve({ modelId: "unapproved" })).body.reason).toBe("unknown-price");
  expect((await purser.reserveUsd(0.41)).body.reason).toBe("cap-exceeded");
  expect((await purser.reserveUsd(0.4)).body.reserveUsd).toBe(0.4);
});

test("Anthropic's report starts yesterday on a door's first day, and yesterday is not compared", async () => {
  const routes = createCostReportRoutes({ "2024-06-30": 99 });
  const { server, runReconciliation } = await startWithBillingApi("anthropic", routes);
  expect(await runReconciliation()).toMatchObject({ status: "reconciled", days: [{ day: "2024-07-01" }] });
  expect(server.requests.at(-1).query.starting_at).toBe("2024-06-30T00:00:00Z");
});

test("OpenRouter's bill includes BYOK spend, also on the days between two readings", async () => {
  const data = { usage: 0, usage_daily: 0, byok_usage: 102.5, byok_usage_daily: 2.5 };
  const { purser, runReconciliation } = await startWithBillingApi("openrouter", { "/v1/key": { data } });
  expect(await runReconciliation()).toMatchObject({ status: "over-billed", billedUsd: 2.5 });
  purser.clock.advance({ days: 2 });
  Object.assign(data, { byok_usage: 105, byok_usage_daily: 1 });
  expect((await runReconciliation()).days).toMatchObject([{ billedUsd: 4 }, { billedUsd: 1 }]);
});

test("earlier BYOK spend is not added to a stored bill that has no BYOK total", async () => {
  const data = { usage: 0, usage_daily: 0 };
  const { purser, runReconciliation } = await startWithBillingApi("openrouter", { "/v1/key": { data } });
  await runReconciliation();
  purser.clock.advance({ days: 1 });
  Object.assign(data, { byok_usage: 100, byok_usage_daily: 0 });
  expect(await runReconciliation()).toMatchObject({ status: "reconciled", billedUsd: 0 });
});
