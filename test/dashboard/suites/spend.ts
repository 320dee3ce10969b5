import { text as readText } from "node:stream/consumers";
import { expect, test } from "vitest";
import { MODEL_M } from "../../support/api";
import { startPurser } from "../../support/purser";
import { clickLink, openDashboard, readTable, showView, waitForText } from "../dashboard-fixture";

async function startWithSpend() {
  const purser = await startPurser({ points: [MODEL_M, { ...MODEL_M, modelId: "large" }] });
  const [scout, writer] = [await purser.addAgent("scout"), await purser.addAgent("writer")];
  await scout.spendUsd(1, { tags: { customer: "acme" } });
  purser.clock.advance({ days: 1 });
  await writer.spendUsd(2, { tags: { customer: "acme" } });
  await writer.spendUsd(5, { modelId: "large", reserveId: "largest-call" });
  return purser;
}

const readCosts = async (page) => (await readTable(page, "Spend")).map((cells) => cells.slice(0, 2));

test("clicks drill down from an agent to a single call, and the URL holds the view", async () => {
  const page = await openDashboard(await startWithSpend(), "spend");
  expect(await readCosts(page)).toEqual([
    ["writer", "$7.00"],
    ["scout", "$1.00"],
  ]);
  await clickLink(page, "writer");
  await waitForText(page, "By model");
  await page.reload();
  expect(await readCosts(page)).toEqual([
    ["large", "$5.00"],
    ["m", "$2.00"],
  ]);

  await clickLink(page, "large");
  expect(await readTable(page, "Calls")).toHaveLength(1);
  expect(page.url()).toMatch(/#\/spend\?agent=writer&by=model&model=large&tab=calls$/);
  await page.getByRole("table").getByRole("button").click();
  await waitForText(page.getByRole("dialog"), "largest-call");
});

test("spend is grouped by a tag, and a bar narrows the range to its day", async () => {
  const page = await openDashboard(await startWithSpend(), "spend");
  await page.getByLabel("Group by").selectOption("Tag customer");
  await waitForText(page, "By tag customer");
  expect(await readCosts(page)).toEqual([
    ["No customer", "$5.00"],
    ["acme", "$3.00"],
  ]);

  for (const key of ["ArrowLeft", "ArrowLeft", "Enter"]) await page.getByRole("application").press(key);
  await waitForText(page, "Per hour");
  expect(await readCosts(page)).toEqual([["acme", "$1.00"]]);
});

test("an agent has the same colour as in the chat's chart", async () => {
  const purser = await startWithSpend();
  const range = { from: Date.UTC(2024, 6, 1), to: Date.UTC(2024, 6, 3), timeZone: "UTC" };
  const { series } = await purser.worker.charts.buildChart({ ...range, grain: "day", by: "agent", title: "Spend" });
  const page = await openDashboard(purser, "spend");
  const colours = await page
    .locator(".chart-legend .swatch")
    .evaluateAll((swatches) => swatches.map(({ style }) => style.backgroundColor));
  expect(colours).toEqual(series.map(({ colour }) => `rgb(${Buffer.from(colour.slice(1), "hex").join(", ")})`));
});

test("the CSV export has the view's filter", async () => {
  const page = await openDashboard(await startWithSpend(), "spend?tab=calls&tag:customer=acme");
  const [download] = await Promise.all([page.waitForEvent("download"), clickLink(page, "Export CSV")]);
  const lines = (await readText(await download.createReadStream())).trim().split("\n");
  expect(lines.slice(1)).toEqual([expect.stringContaining("scout"), expect.stringContaining("writer")]);
});

test("the insights and reconciliation tabs show the API's results", async () => {
  const purser = await startWithSpend();
  const page = await openDashboard(purser, "spend?tab=insights&period=today");
  const { findings } = (await purser.get("/routing-spend/insights?period=today")).body;
  expect((await readTable(page, "Findings")).map(([message]) => message)).toEqual(
    findings.map(({ message }) => message),
  );

  await showView(page, "spend?tab=reconciliation");
  await waitForText(page, (await purser.get("/routing-spend/reconciliation")).body.doors[0].reason);
});

test("an invalid range shows the API's error", async () => {
  const page = await openDashboard(await startPurser(), "spend?from=2024-07-02&to=2024-06-01");
  expect(await page.getByRole("alert").textContent()).toContain("is before from");
});
