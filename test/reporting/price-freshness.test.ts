import { expect, test } from "vitest";
import { startPurser } from "../support/purser";
import { createLiteLlmEntry, startFakeServer } from "./support";

const PROMOTE = { action: "price-promote", door: "openai" };
const createList = (inPerMtok = 1, fields = {}) => ({ m: createLiteLlmEntry(inPerMtok, 10, fields) });

/** Starts a worker with one feed for each of `lists`, in order of precedence. */
async function startWithFeeds(...lists) {
  const server = await startFakeServer(Object.fromEntries(lists.map((list, index) => [`/${index}`, list])));
  const priceFeeds = lists.map((_, index) => ({ format: "litellm", url: `${server.url}/${index}` }));
  const purser = await startPurser({ settings: { priceFeeds } });
  await purser.runDueJobs();
  const advanceDays = async (days) => {
    // A plan starts the stale price job, which must end before the clock jumps.
    await purser.runDueJobs();
    purser.clock.advance({ days });
    await purser.runDueJobs();
  };
  const getPrice = async () => (await purser.get("/routing-spend/prices")).body.prices[0];
  return { routes: server.routes, purser, advanceDays, getPrice };
}

test("a price approved from a feed is fresh and exact after 46 days if the feed lists the same rates", async () => {
  const { purser, advanceDays, getPrice } = await startWithFeeds(createList());
  const { renderedText } = await purser.apply(PROMOTE);
  const { asOf } = await getPrice();
  await advanceDays(46);
  await purser.restart();

  expect(renderedText).toContain("stays fresh while a live feed lists the same rates");
  expect(await getPrice()).toMatchObject({ asOf, confirmedAt: purser.clock.now(), followsFeed: true, stale: false });
  await purser.spendUsd(1);
  expect((await purser.get("/routing-spend/calls")).body.calls).toMatchObject([{ costUsd: 1, estimated: false }]);
  expect([...purser.listAlerts("stale-price"), ...purser.listAlerts("price-notice")]).toEqual([]);
});

test.each([
  ["lists a lower rate", createList(0.5)],
  ["lists a higher rate", createList(2)],
  ["adds a request fee", createList(1, { input_cost_per_request: 0.01 })],
  ["omits the model", { other: createLiteLlmEntry(1, 10) }],
  ["is unavailable", undefined],
])("a price is stale 45 days after its last confirmation if the feed then %s", async (_, laterList) => {
  const { routes, purser, advanceDays, getPrice } = await startWithFeeds(createList());
  await purser.apply(PROMOTE);
  await advanceDays(10);
  routes["/0"] = laterList;
  await advanceDays(45);
  expect(await getPrice()).toMatchObject({ stale: false });
  await advanceDays(1);
  expect(await getPrice()).toMatchObject({ inPerMtok: 1, stale: true });
  expect(purser.listAlerts("stale-price")).toHaveLength(1);
});

test("a price whose plan did not mention feeds follows them only after a renewal", async () => {
  const { purser, advanceDays, getPrice } = await startWithFeeds(createList());
  await advanceDays(46);
  expect(await getPrice()).toMatchObject({ followsFeed: false, stale: true });
  expect((await purser.apply({ action: "price-renew" })).renderedText).toContain("stays fresh");
  await advanceDays(46);
  expect(await getPrice()).toMatchObject({ stale: false });
});

test("a price that is set by hand stops following the feed", async () => {
  const { purser, advanceDays, getPrice } = await startWithFeeds(createList());
  await purser.apply(PROMOTE);
  await purser.apply({ action: "price-set", door: "openai", points: [{ modelId: "m", inPerMtok: 1, outPerMtok: 10 }] });
  await advanceDays(46);
  expect(await getPrice()).toMatchObject({ stale: true });
});

test("an imported file confirms no price", async () => {
  const { routes, purser, advanceDays, getPrice } = await startWithFeeds(createList());
  await purser.apply(PROMOTE);
  delete routes["/0"];
  await advanceDays(46);
  expect((await purser.post("/routing-spend/prices/import", createList())).status).toBe(200);
  expect(await getPrice()).toMatchObject({ stale: true });
});

test.each([
  ["confirms a price while the first is unavailable", undefined, false],
  ["does not confirm a price that the first contradicts", createList(2), true],
])("a second feed %s", async (_, firstList, stale) => {
  const { routes, purser, advanceDays, getPrice } = await startWithFeeds(createList(), createList());
  await purser.apply(PROMOTE);
  routes["/0"] = firstList;
  await advanceDays(46);
  expect(await getPrice()).toMatchObject({ stale });
});
