import { expect, test } from "vitest";
import { startPurser } from "../../support/purser";
import { clickLink, openDashboard, readTable } from "../dashboard-fixture";

test("alerts, refusals and the audit log are listed, newest first", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await (await purser.addAgent("scout")).reserveUsd(2);
  await purser.post("/routing-spend/freeze", { reason: "a suspected loop" });
  const page = await openDashboard(purser, "activity");
  expect((await readTable(page, "Alerts"))[0].join()).toContain("a suspected loop");

  await clickLink(page, "Refusals");
  expect((await readTable(page, "Refusals")).map(String)).toEqual([expect.stringMatching(/Cap exceeded,scout,1/)]);

  await clickLink(page, "Audit log");
  expect((await readTable(page, "Audit log")).slice(1, 3).map(([text]) => text)).toEqual([
    expect.stringContaining("a suspected loop"),
    expect.stringContaining("scout"),
  ]);
});
