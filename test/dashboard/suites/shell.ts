import { expect, test } from "vitest";
import { findFreePort, waitUntil } from "../../support/helpers";
import { startPurser } from "../../support/purser";
import {
  clickButton,
  createLink,
  listAccessibilityViolations,
  openDashboard,
  openPage,
  waitForText,
  waitUntilLoaded,
} from "../dashboard-fixture";

test("a link signs in once, leaves no secret in the URL, and the session lasts until sign-out", async () => {
  const purser = await startPurser();
  const link = await createLink(purser);
  const [page, secondPage] = [await openPage(), await openPage()];
  await page.goto(link);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  expect(page.url()).toBe(`${purser.worker.url}/dashboard/#/overview`);

  await secondPage.goto(link);
  await waitForText(secondPage, "Sign in with a link");
  expect(await secondPage.getByRole("alert").textContent()).toMatch(/link/);
  expect(await listAccessibilityViolations(secondPage)).toEqual([]);

  await page.reload();
  await clickButton(page, "Sign out");
  await waitForText(page, "Sign in with a link");
  await page.reload();
  await waitForText(page, "Sign in with a link");
});

test("a banner shows while the worker is unreachable, and a failed freeze says so", async () => {
  const purser = await startPurser({ env: { PURSER_PORT: String(await findFreePort()) } });
  const page = await openDashboard(purser);
  await purser.restart(async () => {
    await clickButton(page, "Freeze all spend");
    await waitForText(page, "The worker is unreachable");
    await waitForText(page, /Nothing was confirmed frozen/);
  });
  await page.getByText("The worker is unreachable").waitFor({ state: "detached" });
});

test("polling pauses while the tab is hidden", async () => {
  const purser = await startPurser();
  const page = await openPage();
  await page.clock.install();
  await openDashboard(purser, "overview", { page });
  let requestCount = 0;
  page.on("request", () => requestCount++);
  const setHidden = (value) =>
    page.evaluate((isHidden) => {
      Object.defineProperty(document, "hidden", { value: isHidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);

  await setHidden(true);
  await purser.spendUsd(7);
  await waitUntilLoaded(page);
  requestCount = 0;
  await page.clock.runFor("10:00");
  expect(requestCount).toBe(0);

  await setHidden(false);
  await waitUntil(() => requestCount > 0);
  await waitForText(page, "$7.00 booked");
});

test("the keyboard reaches a dialog, and Escape returns the focus to its button", async () => {
  const page = await openDashboard(await startPurser(), "budgets");
  const getFocusedText = () =>
    page.evaluate(() => document.activeElement.getAttribute("name") ?? document.activeElement.textContent);
  for (const key of ["Tab", "Enter", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("dialog", { name: "Add a cap" }).waitFor();
  expect(await getFocusedText()).toBe("scope");
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  expect(await getFocusedText()).toBe("Add cap");
});

test("the chosen theme survives a reload", async () => {
  const page = await openDashboard(await startPurser(), "overview", { colorScheme: "light" });
  await clickButton(page, "Use the dark theme");
  await page.reload();
  expect(await page.locator("html").getAttribute("data-theme")).toBe("dark");
});
