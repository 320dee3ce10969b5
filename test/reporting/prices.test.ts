import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { StoredValue } from "../../src/db/stored-value";
import { MODEL_M, PIN } from "../support/api";
import { hasRecordedData, RECORDED_DATA_DIRECTORY, waitUntil } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { startFakeServer, createLiteLlmEntry } from "./support";

async function startWithFeed(list, options = {}) {
  const server = await startFakeServer({ "/list": list });
  const purser = await startPurser({
    ...options,
    settings: { priceFeeds: [{ format: "litellm", url: `${server.url}/list?token=hunter2` }] },
  });
  await purser.runDueJobs();
  const refreshWith = async (nextList = server.routes["/list"]) => {
    server.routes["/list"] = nextList;
    return (await purser.post("/routing-spend/prices/refresh")).body;
  };
  return { server, purser, refreshWith };
}

const fetchPrices = async (purser, route = "") => (await purser.get(`/routing-spend/prices${route}`)).body.prices;
const findApprovedPrice = async (purser, id) => (await fetchPrices(purser)).find(({ modelId }) => modelId === id);

test("a feed is fetched when first configured, and then daily", async () => {
  const { server, purser } = await startWithFeed({ m: createLiteLlmEntry(1, 10) });
  expect(await fetchPrices(purser, "/observed")).toMatchObject([{ door: "openai", modelId: "m", source: "litellm" }]);
  await purser.restart();
  await purser.runDueJobs();
  expect(server.requests).toHaveLength(1);
  purser.clock.advance({ days: 1 });
  await purser.runDueJobs();
  expect(server.requests).toHaveLength(2);
});

test("without priceFeeds, a refresh is empty and price-promote names the setting", async () => {
  const purserWithoutFeeds = await startPurser();
  expect((await purserWithoutFeeds.post("/routing-spend/prices/refresh")).body).toEqual({
    feeds: [],
    failures: [],
    doors: {},
  });
  expect((await purserWithoutFeeds.renderPlan({ action: "price-promote" })).body.message).toMatch(
    /Set priceFeeds in purser.yaml/,
  );
});

test("an unavailable, malformed, oversized or wrongly scaled feed reports its error and changes no price", async () => {
  const { server, purser, refreshWith } = await startWithFeed({ m: createLiteLlmEntry(1, 10) });
  const initialPrices = await fetchPrices(purser, "/observed");
  const updatedJson = JSON.stringify({ m: createLiteLlmEntry(2, 20) });
  const sendEndlessBody = (_, response) => {
    const writeChunk = () => !response.destroyed && response.write(Buffer.alloc(1 << 20, " "), writeChunk);
    writeChunk();
  };
  const sendTruncatedBody = (_, response) =>
    void response.writeHead(200, { "content-length": 999 }).write(updatedJson, () => response.destroy());
  purser.clock.advance({ hours: 1 });

  for (const [feed, error] of [
    [(_, response) => response.writeHead(503).end(updatedJson), /status 503/],
    [(_, response) => void response.destroy(), /download failed/],
    [sendTruncatedBody, /download failed/],
    ["<!DOCTYPE html><h1>Sign in</h1>", /HTML, not JSON/],
    [updatedJson.slice(0, -9), /truncated/],
    ["", /empty/],
    [sendEndlessBody, /larger than the limit of 32 MB/],
    [{ m: createLiteLlmEntry(2e6, 20e6) }, /its unit/],
    [{ m: createLiteLlmEntry(2e-6, 20e-6) }, /its unit/],
    [{ message: "rate limited" }, /no usable price/],
    [{ data: [] }, /not in the litellm format/],
  ]) {
    expect(await refreshWith(feed)).toEqual({
      feeds: [],
      failures: [{ format: "litellm", url: `${server.url}/list`, error: expect.stringMatching(error) }],
      doors: { openai: 1 },
    });
    expect(await fetchPrices(purser, "/observed")).toEqual(initialPrices);
  }

  for (let run = 0; run < 3; run++) await purser.runJob("priceRefresh");
  expect(purser.listAlerts("job-failed")).toMatchObject([
    { text: expect.stringMatching(/was not read: the list is not in/) },
  ]);
  expect(purser.listAlerts("price-drift")).toEqual([]);
  expect(purser.logLines.join("") + JSON.stringify(purser.alerts)).not.toContain("hunter2");
  const storedLists = await purser.worker.store.database.selectFrom("priceLists").selectAll().execute();
  expect(JSON.stringify(storedLists)).not.toContain("hunter2");
});

test("one plan takes a door live and approves all its observed prices", async () => {
  const claude = createLiteLlmEntry(3, 15, { litellm_provider: "anthropic" });
  const { purser } = await startWithFeed({ c1: claude, c2: claude, other: createLiteLlmEntry(1, 1) });
  const steps = ["go-live", "price-promote"].map((action) => ({ action, door: "anthropic" }));
  const { renderedText } = await purser.apply({ action: "batch", steps });

  expect(renderedText).toContain("c2 (new): in $3.00, out $15.00");
  expect((await fetchPrices(purser)).map(({ modelId }) => modelId)).toEqual(["c1", "c2", "m"]);
  expect((await purser.reserve({ door: "anthropic", modelId: "c1" })).body.reserveUsd).toBe(0.015);
  expect((await purser.renderPlan({ action: "price-promote", modelIds: ["c1", "missing"] })).body.message).toMatch(
    /^modelIds.1: no usable price has been observed for "missing"/,
  );
});

test("a plan approves the prices that it rendered, even if the feed changes initialPrices the commit", async () => {
  const { purser, refreshWith } = await startWithFeed({ m: createLiteLlmEntry(2, 20) });
  const plan = (await purser.renderPlan({ action: "price-promote" })).body;
  await refreshWith({ m: createLiteLlmEntry(0.01, 0.01) });
  await purser.commit(plan);
  expect(await findApprovedPrice(purser, "m")).toMatchObject({ inPerMtok: 2, outPerMtok: 20 });
});

test.each(["price-promote", "price-renew"])("%s keeps the approved fields that the feed lacks", async (action) => {
  const approvedOnlyFields = { perSearchUsd: 0.01, maxOutputTokens: 4000, cachedInPerMtok: 0.1 };
  const points = [
    { ...MODEL_M, ...approvedOnlyFields, cacheWritePerMtok: 1.5, tiers: { fast: 6, priority: 3 } },
    { modelId: "was-free", inPerMtok: 0, outPerMtok: 0, cachedInPerMtok: 0, free: true },
  ];
  const { purser, refreshWith } = await startWithFeed({ m: createLiteLlmEntry(1, 10) }, { points });
  purser.clock.advance({ days: 2 });
  await refreshWith({
    M: createLiteLlmEntry(2, 20, { input_cost_per_token_priority: 4e-6 }),
    "was-free": createLiteLlmEntry(1, 1),
  });
  await purser.apply({ action });

  expect(await findApprovedPrice(purser, "m")).toMatchObject({
    ...approvedOnlyFields,
    inPerMtok: 2,
    cacheWritePerMtok: 3,
    tiers: { fast: 6, priority: 2 },
    asOf: purser.clock.now(),
  });
  const { door, approvedAt, confirmedAt, followsFeed, stale, asOf, ...paidPoint } = await findApprovedPrice(
    purser,
    "was-free",
  );
  expect(paidPoint).toEqual({ modelId: "was-free", inPerMtok: 1, outPerMtok: 1 });
});

test("drift alerts once for each new price, across restarts, with models in use first", async () => {
  const points = ["a", "m", "z"].map((modelId) => ({ ...MODEL_M, modelId }));
  const unchangedList = {
    a: createLiteLlmEntry(1, 10, { max_output_tokens: 99, cache_creation_input_token_cost: 1.25e-6 }),
    z: createLiteLlmEntry(1, 10),
  };
  const { purser, refreshWith } = await startWithFeed(unchangedList, { points });
  await purser.spendUsd(0.1, { modelId: "z" });
  await refreshWith();
  expect(purser.listAlerts("price-drift")).toEqual([]);

  await refreshWith({
    a: createLiteLlmEntry(1, 8),
    z: createLiteLlmEntry(2, 10),
    unapproved: createLiteLlmEntry(1, 1),
  });
  await purser.restart();
  await refreshWith();
  const [alert, ...repeats] = purser.listAlerts("price-drift");
  expect(repeats).toEqual([]);
  expect(alert.text).toContain("• z on openai (in use): in $1.00 → $2.00\n• a on openai: out $10.00 → $8.00");

  await purser.apply(alert.actions[0].request);
  expect((await purser.get("/routing-spend/prices/drift")).body.drift).toEqual([]);
  expect(await findApprovedPrice(purser, "unapproved")).toBeUndefined();
  await refreshWith({ a: createLiteLlmEntry(1, 8), z: createLiteLlmEntry(3, 10) });
  expect(purser.listAlerts("price-drift")[1].text).toMatch(/for 1 model.*\n• z .*\$2.00 → \$3.00\nRates/);
});

test("a changed fee for a model without token rates is drift", async () => {
  const createEntry = (usd) => ({ litellm_provider: "openai", mode: "audio_speech", input_cost_per_character: usd });
  const { server, purser } = await startWithFeed({ voice: createEntry(0.000015) });
  await purser.apply({ action: "price-promote", door: "openai" });
  server.routes["/list"] = { voice: createEntry(0.00002) };
  await purser.post("/routing-spend/prices/refresh");

  expect((await purser.get("/routing-spend/prices/drift")).body.drift).toMatchObject([
    { modelId: "voice", changes: ["each character $0.000015 → $0.00002"] },
  ]);
});

test("a model that is refused during a refresh gets the next refresh", async () => {
  const { server, purser } = await startWithFeed({ m: createLiteLlmEntry(1, 10) });
  const pendingOffers = new StoredValue(purser.worker.store, "pending-price-offers");
  let sendList;
  server.routes["/list"] = () => new Promise((resolve) => (sendList = resolve));
  await purser.reserve({ modelId: "first" });
  await waitUntil(() => sendList);

  await purser.reserve({ modelId: "second" });
  server.routes["/list"] = { second: createLiteLlmEntry(2, 20) };
  sendList({ first: createLiteLlmEntry(1, 10) });
  await waitUntil(() => pendingOffers.get().requestCount < 2);
  purser.clock.advance({ minutes: 10 });

  const { actions } = await waitUntil(() => purser.listAlerts("price-offer")[1]);
  expect(actions[0].label).toBe("Approve at $2.00 / $20.00");
});

test("a refusal for an unknown price refreshes the feeds at most every ten minutes, and offers the price", async () => {
  const { server, purser } = await startWithFeed({ m: createLiteLlmEntry(1, 10) });
  const listOffers = () => purser.listAlerts("price-offer");
  const pendingOffers = new StoredValue(purser.worker.store, "pending-price-offers");
  // An offer is raised before its refresh ends.
  const waitForRefreshEnd = () => waitUntil(() => pendingOffers.get().requestCount === 0);
  server.routes["/list"] = { fresh: createLiteLlmEntry(2.5, 10) };

  expect((await purser.reserve({ modelId: "Fresh" })).body.reason).toBe("unknown-price");
  const [offer] = (await waitUntil(() => listOffers()[0])).actions;
  await waitForRefreshEnd();
  expect(offer).toMatchObject({ kind: "plan", label: "Approve at $2.50 / $10.00" });
  await purser.apply(offer.request);
  expect((await purser.reserve({ modelId: "Fresh" })).status).toBe(201);

  for (const modelId of ["later", "invented", "fresh-2025-01-31"]) await purser.reserve({ modelId });
  const baseModelOffer = await waitUntil(() => listOffers()[1]);
  expect(baseModelOffer.text).toContain('may cost more or less than "fresh"');
  await purser.apply(baseModelOffer.actions[0].request);
  expect(await findApprovedPrice(purser, "fresh-2025-01-31")).toMatchObject({ inPerMtok: 2.5 });
  expect(server.requests).toHaveLength(2);

  server.routes["/list"] = { later: createLiteLlmEntry(1, 2) };
  purser.clock.advance({ minutes: 10 });
  await waitUntil(() => listOffers()[2]);
  await waitForRefreshEnd();
  expect(
    listOffers()
      .map(({ actions }) => actions[0].label)
      .slice(2),
  ).toEqual(["Approve at $1.00 / $2.00"]);
  purser.clock.advance({ minutes: 10 });
  await purser.get("/routing-spend/summary");
  expect(server.requests).toHaveLength(3);
});

test("an unlisted variant is offered at its base model's price, with a warning", async () => {
  const { purser } = await startWithFeed({ base: createLiteLlmEntry(2, 8) });
  await purser.reserve({ modelId: "base:nitro" });
  const offer = await waitUntil(() => purser.listAlerts("price-offer")[0]);
  expect(offer.text).toContain('may cost more or less than "base"');
  expect(offer.actions[0].request.points).toMatchObject([{ modelId: "base:nitro", inPerMtok: 2 }]);
});

test("a model in use that is listed above its door's ceiling is drift", async () => {
  const list = {
    expensive: createLiteLlmEntry(150, 600),
    cheap: createLiteLlmEntry(1, 2),
    unused: createLiteLlmEntry(150, 600),
  };
  const { purser, refreshWith } = await startWithFeed(list, { points: [{ ...MODEL_M, modelId: "*" }] });
  for (const modelId of ["Expensive", "cheap"]) await purser.spendUsd(0.1, { modelId });
  await refreshWith();

  const [alert] = purser.listAlerts("price-drift");
  expect(alert.text).toMatch(/for 1 model.*\n• expensive on openai \(in use\): in \$1.00 → \$150.00/);
  await purser.apply(alert.actions[0].request);
  expect(await findApprovedPrice(purser, "expensive")).toMatchObject({ inPerMtok: 150 });
  expect((await purser.get("/routing-spend/prices/drift")).body.drift).toEqual([]);
});

test("the process that downloads a feed exits when the worker is killed", async () => {
  let isDownloading = false;
  const server = await startFakeServer({
    "/list": (_, response) => {
      isDownloading = true;
      response.on("close", () => (isDownloading = false));
    },
  });
  const fixture = await createProcessFixture({
    settings: { priceFeeds: [{ format: "litellm", url: `${server.url}/list` }] },
  });
  const worker = await fixture.start();
  await waitUntil(() => isDownloading);
  // The child shares the worker's standard error, so this resolves only when both have exited.
  await worker.kill();
  await waitUntil(() => !isDownloading);
  expect(server.requests).toHaveLength(1);
});

test("a priced model that is refused for a tier gets an offer only from a list that has the tier", async () => {
  const points = ["m", "n"].map((modelId) => ({ ...MODEL_M, modelId, maxOutputTokens: 100 }));
  const list = { m: createLiteLlmEntry(2, 20), n: createLiteLlmEntry(1, 10, { input_cost_per_token_priority: 2e-6 }) };
  const { purser } = await startWithFeed(list, { points, env: { PURSER_KEY_OPENAI: "sk-test" } });
  for (const model of ["m", "n"]) {
    const reply = await purser.post("/doors/openai/v1/chat/completions", {
      model,
      messages: [],
      service_tier: "priority",
    });
    expect(reply.headers["x-purser-refusal"]).toBe("unknown-price");
  }
  await waitUntil(() => purser.listAlerts("price-offer").length > 0);
  expect(purser.listAlerts("price-offer")).toMatchObject([{ actions: [{ request: { modelIds: ["n"] } }] }]);
});

test("OpenRouter's list takes precedence over LiteLLM's during an outage, and resolves dated ids", async () => {
  const pricing = { prompt: "0.000003", completion: "0.000015" };
  const server = await startFakeServer({
    "/litellm": { "openrouter/a/b": createLiteLlmEntry(9, 9, { litellm_provider: "openrouter" }) },
    "/openrouter": { data: [{ id: "a/b", canonical_slug: "a/b-20250929", pricing }] },
  });
  const priceFeeds = ["litellm", "openrouter"].map((format) => ({ format, url: `${server.url}/${format}` }));
  const purser = await startPurser({ doors: ["openrouter"], settings: { priceFeeds } });
  await purser.runDueJobs();
  delete server.routes["/openrouter"];
  purser.clock.advance({ days: 1 });
  await purser.runDueJobs();

  await purser.apply({ action: "price-promote", modelIds: ["a/b", "a/b-20250929"] });
  expect((await fetchPrices(purser)).map(({ modelId, inPerMtok }) => [modelId, inPerMtok])).toEqual([
    ["a/b", 3],
    ["a/b-20250929", 3],
    ["m", 1],
  ]);
});

test.skipIf(!hasRecordedData)("every price of both recorded feeds can be approved, and then none drifts", async () => {
  const purser = await startPurser({ doors: ["openai", "anthropic", "gemini", "groq", "openrouter"] });
  for (const file of ["litellm-prices.json", "openrouter-models.json"])
    await purser.post(
      "/routing-spend/prices/import",
      fs.readFileSync(path.join(RECORDED_DATA_DIRECTORY, file), "utf8"),
    );
  await purser.apply({ action: "price-promote" });

  expect((await fetchPrices(purser)).length).toBeGreaterThan(550);
  expect((await purser.reserve({ modelId: "gpt-4o", inputTokens: 1000 })).body.reserveUsd).toBe(0.0125);
  expect((await purser.get("/routing-spend/prices/drift")).body.drift).toEqual([]);
});

test("purser prices imports a saved list as of its date, approves from it, and sets a price with flags", async () => {
  const purser = await startPurser();
  const file = path.join(purser.home, "saved.json");
  fs.writeFileSync(file, JSON.stringify({ m: createLiteLlmEntry(2, 20), zero: createLiteLlmEntry(0, 0) }));
  fs.utimesSync(file, new Date("2024-04-01"), new Date("2024-04-01"));
  const runPricesCommand = (...args) => runCli(purser, ["prices", ...args], PIN);

  const importOutput = (await runPricesCommand("import", file)).stdout;
  expect(importOutput).toMatch(
    /1 price from 2 entries \(openai 1\)\n {2}1 skipped: listed at \$0.*\nThe prices are dated 2024-04-01/,
  );
  expect((await runPricesCommand("approve", "openai")).stdout).toContain("m: in $1.00 → $2.00, out $10.00 → $20.00");
  const flags = ["--max-output", "16k", "--long-context", "200,000/5/20", "--tiers", "priority=2,flex=0.5"];
  await runPricesCommand("set", "openai", "big", "$2,50", "10", ...flags);
  expect(await findApprovedPrice(purser, "big")).toMatchObject({
    inPerMtok: 2.5,
    maxOutputTokens: 16_000,
    longContext: { aboveTokens: 200_000, inPerMtok: 5, outPerMtok: 20 },
    tiers: { priority: 2, flex: 0.5 },
  });
  expect((await runPricesCommand()).stdout).toMatch(/^openai +m +\$2\.00 +\$20\.00 +\$0\.10 +2024-04-01 +stale$/m);
});

test("a drift that has disappeared alerts again when it recurs", async () => {
  const { purser, refreshWith } = await startWithFeed({ m: createLiteLlmEntry(2, 20) });
  await refreshWith();
  await refreshWith({ m: createLiteLlmEntry(1, 10) });
  await refreshWith({ m: createLiteLlmEntry(2, 20) });

  const fields = { models: [{ door: "openai", modelId: "m", calls: 0, spentUsd: 0 }] };
  expect(purser.listAlerts("price-drift")).toMatchObject([{ fields }, { fields }]);
});

test("a feed is read through a redirect and gzip encoding", async () => {
  const { server, refreshWith } = await startWithFeed({ m: createLiteLlmEntry(1, 10) });
  const body = gzipSync(JSON.stringify({ a: createLiteLlmEntry(1, 2), b: createLiteLlmEntry(1, 2) }));
  server.routes["/moved"] = (_, response) => response.writeHead(200, { "content-encoding": "gzip" }).end(body);

  const result = await refreshWith((_, response) => response.writeHead(302, { location: "/moved" }).end());
  expect(result).toMatchObject({ failures: [], doors: { openai: 2 } });
});

test("the size limit of a feed applies after decompression", async () => {
  const { refreshWith } = await startWithFeed({ m: createLiteLlmEntry(1, 10) });
  const body = gzipSync(Buffer.alloc(33 * 1024 * 1024, " "));

  const result = await refreshWith((_, response) => response.writeHead(200, { "content-encoding": "gzip" }).end(body));
  expect(result.failures).toMatchObject([{ error: expect.stringContaining("larger than the limit of 32 MB") }]);
});
