// One test file runs all the suites, so that they share one browser.
import { afterAll, beforeAll, describe } from "vitest";
import { findChromiumFile } from "../../scripts/chromium-file";
import { usesPostgres } from "../support/database";
import { closeBrowser, launchBrowser } from "./dashboard-fixture";

const SUITE_NAMES = [
  "shell",
  "overview",
  "spend",
  "budgets",
  "flows",
  "initiatives",
  "prices",
  "activity",
  "every-screen",
];

// The pages use only the API, whose own tests run on both databases.
describe.skipIf(usesPostgres || !findChromiumFile())("the dashboard in Chromium", () => {
  beforeAll(launchBrowser);
  afterAll(closeBrowser);
  for (const name of SUITE_NAMES) describe(name, () => import(`./suites/${name}.ts`));
});
