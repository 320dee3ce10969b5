import { expect, test } from "vitest";
import { startPurser } from "../../support/purser";
import { clickButton, confirmPlan, fillField, openDashboard, waitForText } from "../dashboard-fixture";

test("today's spend shows booked and held apart, and updates by itself", async () => {
  const purser = await startPurser({ dailyCapUsd: 10 });
  await purser.spendUsd(3);
  await purser.reserveUsd(1.5);
  const page = await openDashboard(purser);
  expect(await page.getByRole("group", { name: "Today" }).textContent()).toMatch(
    /\$4\.50 of \$10\.00.*\$3\.00 booked.*\$1\.50 held/,
  );
  await waitForText(page, "If that continues, the daily cap is reached");

  await purser.spendUsd(4);
  await waitForText(page, "Spend is at 85% of its daily cap");
});

test("one click freezes all spend, and only the right PIN unfreezes it", async () => {
  const purser = await startPurser();
  const page = await openDashboard(purser);
  await clickButton(page, "Freeze all spend");
  await waitForText(page, "No paid call has been admitted");
  expect((await purser.reserve()).body.reason).toBe("frozen");

  await page.getByRole("button", { name: "Unfreeze all" }).first().click();
  await fillField(page, "PIN", "000000");
  await clickButton(page, "Confirm");
  await waitForText(page.getByRole("dialog").getByRole("alert"), /PIN/);
  expect((await purser.reserve()).body.reason).toBe("frozen");

  expect(await confirmPlan(page)).toContain("Unfreeze all");
  expect((await purser.reserve()).status).toBe(201);
});
