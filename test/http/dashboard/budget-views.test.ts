import { expect, test } from "vitest";
import { createFakeClock } from "../../support/clock";
import { startPurser } from "../../support/purser";

test("the cap preview counts the days on which each window would have reached the cap", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-06-01T09:00:00Z"), settings: { timezone: "UTC" } });
  const scout = await purser.addAgent("scout");
  for (const [time, usd, customer] of [
    ["2024-06-01T10:00:00Z", 4, "acme"],
    ["2024-06-24T10:00:00Z", 3, "Acme"],
    ["2024-06-24T11:00:00Z", 3, "acme"],
    ["2024-06-25T10:00:00Z", 5, "globex"],
    ["2024-07-10T10:00:00Z", 1, "acme"],
  ]) {
    purser.clock.set(time);
    await scout.spendUsd(usd, { tags: { customer } });
  }
  await purser.spendUsd(4);
  const preview = async (query) => (await purser.get(`/routing-spend/caps/preview?${query}`)).body;

  expect(await preview("capUsd=5")).toMatchObject({ scope: "all", dayCount: 30, reachedDayCount: 3, peakUsd: 6 });
  for (const [query, reachedDates] of [
    ["scope=Scout&capUsd=5", ["2024-06-24", "2024-06-25"]],
    ["scope=agent:scout&window=hourly&capUsd=4", ["2024-06-25"]],
    ["scope=key:openai&window=weekly&capUsd=11", ["2024-06-25"]],
    // The call of 1 June is before the 30 days, but within the first month.
    ["window=monthly&capUsd=10", ["2024-06-24", "2024-06-25"]],
    ["window=lifetime&capUsd=16", ["2024-07-10"]],
    ["scope=tag:customer=acme&capUsd=5", ["2024-06-24"]],
    ["scope=tag:customer=*&window=weekly&capUsd=6", ["2024-06-24"]],
  ])
    expect((await preview(query)).reachedDates, query).toEqual(reachedDates);
  for (const [query, field] of [
    ["capUsd=", "capUsd"],
    ["capUsd=-1", "capUsd"],
    ["capUsd=1&scope=nobody", "scope"],
  ])
    expect((await preview(query)).field).toBe(field);
});

test("budgets and agents can be searched and paged, and the brief status has only the budgets that need attention", async () => {
  const purser = await startPurser();
  for (const [name, usd] of Object.entries({ "bot-a": 0.1, "bot-b": 0.9, "bot-c": 0.5, scout: 0.1 })) {
    await (await purser.addAgent(name)).spendUsd(usd);
    await purser.apply({ action: "caps-adjust", scope: `agent:${name}`, dailyCapUsd: 1 });
  }
  await purser.freeze("scout");
  const listScopes = async (path) => (await purser.get(path)).body.budgets.map(({ scope }) => scope);

  expect(await listScopes("/routing-spend/caps?search=BOT&sort=usage&limit=2")).toEqual(["agent:bot-b", "agent:bot-c"]);
  expect((await purser.get("/agents?search=bot&offset=2")).body).toMatchObject({
    total: 3,
    agents: [{ name: "bot-c" }],
  });
  expect(await listScopes("/status?brief=true")).toEqual(["all", "agent:scout", "agent:bot-b"]);
});

test("the month's forecast continues the average rate since the first day, within the caps", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-06-11T00:00:00Z"), settings: { timezone: "UTC" } });
  const getForecastUsd = async () => (await purser.get("/status")).body.burn.monthForecastUsd;
  await purser.spendUsd(10);
  expect(await getForecastUsd()).toBeNull();

  purser.clock.set("2024-06-16T00:00:00Z");
  expect(await getForecastUsd()).toBeCloseTo(40);

  await purser.apply({ action: "caps-adjust", scope: "all", monthlyCapUsd: 25 });
  expect(await getForecastUsd()).toBeCloseTo(25);
});
