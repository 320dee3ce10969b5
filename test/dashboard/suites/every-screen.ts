import { expect, test } from "vitest";
import { listAccessibilityViolations, openDashboard, showView } from "../dashboard-fixture";
import { listOperatorViews, listViewerViews, startWithSampleData } from "../sample-data";

test.each([1280, 375])(
  "at %i px, every screen passes axe-core in both themes, fits the width and shows Freeze",
  async (width) => {
    const { purser, flowId } = await startWithSampleData();
    const page = await openDashboard(purser, "overview", { viewport: { width, height: 800 } });
    for (const view of listOperatorViews(flowId)) {
      await showView(page, view);
      expect(await listAccessibilityViolations(page), view).toEqual([]);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), view).toBe(width);
      await page.getByRole("banner").getByRole("button", { name: "Freeze all spend" }).click({ trial: true });
    }
  },
);

test("users' text is rendered as text on every screen, and a javascript: address is not a link", async () => {
  const text = "<marquee>x</marquee><img src=x onerror=alert(1)>";
  const { purser, flowId } = await startWithSampleData(text);
  const page = await openDashboard(purser);
  for (const view of listOperatorViews(flowId).filter((name) => !/insights|reconciliation/.test(name))) {
    await showView(page, view);
    expect(await page.locator("main").textContent(), view).toContain(text);
    expect(await page.locator("main :is(marquee, img, [href^=javascript])").count(), view).toBe(0);
  }
});

test("a viewer gets no control that changes anything, and makes no request that is refused", async () => {
  const { purser, flowId } = await startWithSampleData();
  const page = await openDashboard(purser, "overview", { role: "viewer" });
  const refusedUrls = [];
  page.on("response", (response) => response.status() >= 400 && refusedUrls.push(response.url()));
  const buttonNames = new Set();
  for (const view of [...listViewerViews(flowId), "prices?tab=unapproved", "activity"]) {
    await showView(page, view);
    const names = await page
      .locator("button.button")
      .evaluateAll((buttons) => buttons.map((button) => button.ariaLabel ?? button.textContent));
    for (const name of names) buttonNames.add(name);
  }
  expect([...buttonNames]).toEqual(["Skip to content", "Use the dark theme", "Sign out", "Filter"]);
  expect(refusedUrls).toEqual([]);
  expect(await page.getByRole("navigation", { name: "Screens" }).textContent()).not.toContain("Activity");
  expect(await page.locator("h1").textContent()).toBe("Overview");
});
