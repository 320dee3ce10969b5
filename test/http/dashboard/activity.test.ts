import { expect, test } from "vitest";
import { postgresTest } from "../../support/database";
import { startPurser } from "../../support/purser";

const listEntries = async (purser, query) => (await purser.get(`/activity?${query}`)).body.entries;

test("a flood of refusals is one entry for each agent, door, reason and minute", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  const scout = await purser.addAgent("scout");

  await Promise.all(Array.from({ length: 30 }, () => scout.reserveUsd(2)));
  purser.clock.advance({ seconds: 10 });
  await Promise.all(Array.from({ length: 20 }, (_, index) => scout.reserve({ door: `unknown-${index}` })));
  await scout.reserveUsd(2);
  purser.clock.advance({ minutes: 1 });
  await scout.reserveUsd(2);
  await purser.restart();

  expect(await listEntries(purser, "type=refusal&agent=Scout&door=openai&kind=cap-exceeded")).toMatchObject([
    { count: 1, text: expect.stringContaining("could cost up to $2.00") },
    { count: 31, at: Date.parse("2024-07-01T09:00:00Z") },
  ]);
  expect((await listEntries(purser, "type=refusal")).filter(({ door }) => door === null)).toMatchObject([
    { count: 20 },
  ]);
});

postgresTest("the refusals of two workers add up in one entry", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  const peer = await purser.startPeer();
  await Promise.all([purser.reserveUsd(2), peer.reserveUsd(2)]);

  await peer.worker.activityLog.flush();

  expect(await listEntries(purser, "type=refusal")).toMatchObject([{ count: 2 }]);
});

test("pages cover every alert and refusal once, and the sweep deletes them after 90 days", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.reserveUsd(2);
  await purser.freeze();
  await purser.reserveUsd(2);
  const allEntries = await listEntries(purser, "");
  expect(allEntries.filter(({ type }) => type === "alert").map(({ text }) => text)).toEqual(
    purser.alerts.map(({ text }) => text).reverse(),
  );

  const pagedEntries = [];
  for (let query = "limit=2"; query; ) {
    const { entries, next } = (await purser.get(`/activity?${query}`)).body;
    pagedEntries.push(...entries);
    query = next && `limit=2&before=${encodeURIComponent(next)}`;
  }
  expect(pagedEntries).toEqual(allEntries);
  expect((await purser.get("/activity?before=x")).body.field).toBe("before");

  const to = purser.clock.now() + 1;
  await purser.restart(() => purser.clock.advance({ days: 91 }));
  expect(await listEntries(purser, `to=${to}`)).toEqual([]);
  await purser.runJob("maintenanceSweep");
  expect(await purser.worker.store.database.selectFrom("activity").selectAll().where("at", "<", to).execute()).toEqual(
    [],
  );
});
