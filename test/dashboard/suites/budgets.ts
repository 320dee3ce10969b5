import { expect, test } from "vitest";
import { startPurser } from "../../support/purser";
import {
  clickButton,
  confirmPlan,
  fillField,
  listAccessibilityViolations,
  openDashboard,
  readTable,
  submitDialog,
  waitForText,
} from "../dashboard-fixture";

test("a cap is previewed against the last 30 days, then changed through the plan", async () => {
  const purser = await startPurser();
  for (const usd of [4, 1, 3]) {
    await purser.spendUsd(usd);
    purser.clock.advance({ days: 1 });
  }
  const page = await openDashboard(purser, "budgets");
  await clickButton(page, "Edit caps of all");
  await fillField(page, "Daily cap", "a lot");
  await waitForText(page, '"a lot" is not an amount');
  await fillField(page, "Daily cap", "$2,50");
  await waitForText(page, "on 2 of the last 30 days");
  expect(await listAccessibilityViolations(page)).toEqual([]);

  await clickButton(page, "Review plan");
  await page.getByLabel("PIN").waitFor();
  expect(await listAccessibilityViolations(page)).toEqual([]);
  expect((await purser.getBudget()).windows.daily.capUsd).toBe(100);
  expect(await confirmPlan(page)).toContain("$100.00 → $2.50");
  await waitForText(page, "of $2.50");
});

test("a top-up raises the cap, and a later edit starts from the cap without it", async () => {
  const purser = await startPurser({ dailyCapUsd: 10 });
  await purser.spendUsd(9);
  const page = await openDashboard(purser, "budgets");
  await clickButton(page, "Top up all");
  await fillField(page, "Amount", "5");
  await clickButton(page, "Review plan");
  await confirmPlan(page);
  expect((await purser.getBudget()).windows.daily).toMatchObject({ capUsd: 14, topUpUsd: 4 });

  await clickButton(page, "Edit caps of all");
  expect(await page.getByLabel("Daily cap").inputValue()).toBe("10");
});

test("an agent is added with a cap, edited, rotated and revoked", async () => {
  const purser = await startPurser();
  const page = await openDashboard(purser, "budgets?tab=agents");
  async function confirmAndReadToken() {
    await clickButton(page, "Review plan");
    await confirmPlan(page);
    const token = await page.getByLabel("Token of scout").inputValue();
    await submitDialog(page, "Done");
    return purser.withToken(token);
  }

  await clickButton(page, "Add agent");
  await fillField(page, "Name", "scout");
  await fillField(page, "Daily cap", "3");
  await fillField(page, "Tags", "team = growth");
  expect(await listAccessibilityViolations(page)).toEqual([]);
  const firstAgent = await confirmAndReadToken();
  expect((await firstAgent.getBudget("agent:scout")).windows.daily.capUsd).toBe(3);

  await clickButton(page, "Edit scout");
  await fillField(page, "Allowed models", "m, gpt-*");
  await clickButton(page, "Review plan");
  await confirmPlan(page);
  expect((await purser.get("/routing-spend/agents")).body.agents).toMatchObject([
    { allowedModels: ["m", "gpt-*"], tags: { team: "growth" } },
  ]);

  await clickButton(page, "Rotate scout");
  const rotatedAgent = await confirmAndReadToken();
  expect([(await firstAgent.reserve()).status, (await rotatedAgent.reserve()).status]).toEqual([401, 201]);

  await clickButton(page, "Revoke scout");
  await submitDialog(page, "Revoke");
  expect((await rotatedAgent.reserve()).status).toBe(401);
});

test("a long list is paged and searched", async () => {
  const purser = await startPurser();
  await purser.apply({
    action: "batch",
    steps: Array.from({ length: 30 }, (_, index) => ({ action: "agent-add", name: `agent-${index + 10}` })),
  });
  const page = await openDashboard(purser, "budgets?tab=agents");
  expect(await readTable(page, "Agents")).toHaveLength(25);
  await clickButton(page, "Next");
  await waitForText(page, "26–30 of 30");
  await page.getByRole("searchbox").fill("AGENT-12");
  await waitForText(page, "agent-12");
  expect((await readTable(page, "Agents")).map(([name]) => name)).toEqual(["agent-12"]);
});
