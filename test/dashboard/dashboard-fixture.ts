import axe from "axe-core";
import { type Browser, chromium, type Locator, type Page } from "playwright-core";
import { expect } from "vitest";
import { findChromiumFile } from "../../scripts/chromium-file";
import { PIN } from "../support/api";
import { registerCleanup } from "../support/helpers";

const ACTION_TIMEOUT_MS = 60_000;

let browser: Browser;

export async function launchBrowser() {
  browser = await chromium.launch({ executablePath: findChromiumFile() });
}

export const closeBrowser = () => browser?.close();

/** Opens a page with its own cookies. The test fails if the page throws, or violates its content security policy. */
export async function openPage(contextOptions = {}) {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
    ...contextOptions,
  });
  context.setDefaultTimeout(ACTION_TIMEOUT_MS);
  const page = await context.newPage();
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
  registerCleanup(async () => {
    await context.close();
    expect(problems).toEqual([]);
  });
  return page;
}

export const createLink = async (purser, role = "operator") =>
  (await purser.post("/dashboard/links", { role })).body.url;

export async function waitUntilLoaded(page: Page) {
  await page.locator("main:has(h1):not(:has([aria-busy]))").waitFor();
}

/** `view` is the URL's fragment without `#/`, such as `spend?by=model`. */
export async function showView(page: Page, view: string) {
  await page.evaluate(async (hash) => {
    location.hash = hash;
    // The first frame renders the view, and the second starts its queries.
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
  }, `#/${view}`);
  await waitUntilLoaded(page);
}

/** Signs in with a new link, and shows `view`. */
export async function openDashboard(
  purser,
  view = "overview",
  { role = "operator", page = undefined, ...contextOptions } = {},
): Promise<Page> {
  page ??= await openPage(contextOptions);
  await page.goto(await createLink(purser, role));
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await showView(page, view);
  return page;
}

export const clickButton = (scope: Page | Locator, name: string) =>
  scope.getByRole("button", { name, exact: true }).click();
export const clickLink = (scope: Page | Locator, name: string) =>
  scope.getByRole("link", { name, exact: true }).click();
export const fillField = (page: Page, label: string, text: string) =>
  page.getByRole("dialog").getByLabel(label, { exact: true }).fill(text);
export const waitForText = (scope: Page | Locator, text: string | RegExp) => scope.getByText(text).first().waitFor();

/** Clicks the open dialog's button `name`, and waits until the dialog has closed. */
export async function submitDialog(page: Page, name: string) {
  await clickButton(page.getByRole("dialog"), name);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Enters the PIN in the plan's dialog, and resolves with the plan's text once that dialog has closed. */
export async function confirmPlan(page: Page) {
  const plan = page.getByRole("group", { name: "Plan", exact: true });
  const text = await plan.textContent();
  await fillField(page, "PIN", PIN);
  await page.keyboard.press("Enter");
  await plan.waitFor({ state: "detached" });
  return text;
}

/** The text of each cell of each row. */
export async function readTable(page: Page, name: string) {
  const table = page.getByRole("table", { name, exact: true });
  await table.waitFor();
  return table.evaluate((element: HTMLTableElement) =>
    [...element.tBodies[0].rows].map(({ cells }) => [...cells].map((cell) => cell.textContent.trim())),
  );
}

/** Lists the violations of axe-core's rules, in the light and the dark theme. */
export async function listAccessibilityViolations(page: Page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const violations = [];
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    const results = await page.evaluate(() =>
      (window as unknown as { axe: typeof axe }).axe.run({ resultTypes: ["violations"] }),
    );
    violations.push(
      ...results.violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${colorScheme}, ${id}: ${html}`)),
    );
  }
  return violations;
}
