import { expect, test } from "vitest";
import { createLiteLlmEntry, startFakeServer } from "../../reporting/support";
import { startPurser } from "../../support/purser";
import {
  clickButton,
  clickLink,
  confirmPlan,
  fillField,
  openDashboard,
  readTable,
  waitForText,
} from "../dashboard-fixture";

const listPrices = async (purser) => (await purser.get("/routing-spend/prices")).body.prices;

test("a changed price and a new model are approved from the feed", async () => {
  const server = await startFakeServer({ "/list": { m: createLiteLlmEntry(2, 10), new: createLiteLlmEntry(3, 15) } });
  const purser = await startPurser({ settings: { priceFeeds: [{ format: "litellm", url: `${server.url}/list` }] } });
  const page = await openDashboard(purser, "prices");
  await clickButton(page, "Refresh feeds");
  await clickLink(page, "Changed (1)");
  await waitForText(page, "$1.00 → $2.00");
  await clickButton(page, "Approve all changes");
  await confirmPlan(page);

  await clickLink(page, "Unapproved");
  await clickButton(page, "Approve new on openai");
  await confirmPlan(page);
  expect(await listPrices(purser)).toMatchObject([
    { modelId: "m", inPerMtok: 2 },
    { modelId: "new", inPerMtok: 3 },
  ]);
});

test("a stale price is renewed, and a rate is edited", async () => {
  const purser = await startPurser();
  purser.clock.advance({ days: 46 });
  const page = await openDashboard(purser, "prices?tab=stale");
  expect((await readTable(page, "Approved prices"))[0]).toContain("46 days ago Stale");
  await clickButton(page, "Renew prices");
  await confirmPlan(page);
  await waitForText(page, "No price is stale");

  await clickLink(page, "Approved");
  await clickButton(page, "Edit m on openai");
  await fillField(page, "Output", "12");
  await clickButton(page, "Review plan");
  await confirmPlan(page);
  expect(await listPrices(purser)).toMatchObject([
    { inPerMtok: 1, cachedInPerMtok: 0.1, outPerMtok: 12, stale: false },
  ]);
});
