// Runs the tests on SQLite, then on PostgreSQL. TEST_DATABASE selects one of the two. Arguments are passed to vitest.
const { spawnSync } = require("node:child_process");
const path = require("node:path");
const { findChromiumFile } = require("./chromium-file");
const { findPostgresDirectory } = require("./postgres-directory");

const DATABASES = ["sqlite", "postgres"];
const VITEST_FILE = path.join(path.dirname(require.resolve("vitest/package.json")), "vitest.mjs");
const { TEST_DATABASE, REQUIRE_POSTGRES, REQUIRE_CHROMIUM } = process.env;

/** Returns "passed", "skipped" or "FAILED", with the reason if the tests did not run. */
function runSuite(database) {
  if (!DATABASES.includes(database)) return `FAILED, because TEST_DATABASE must be ${DATABASES.join(" or ")}`;
  if (database === "postgres" && !findPostgresDirectory())
    return `${REQUIRE_POSTGRES || TEST_DATABASE ? "FAILED" : "skipped"}, because PostgreSQL is not installed`;
  const { status } = spawnSync(process.execPath, [VITEST_FILE, "run", ...process.argv.slice(2)], {
    env: { ...process.env, TEST_DATABASE: database },
    stdio: "inherit",
  });
  return status === 0 ? "passed" : "FAILED";
}

const results = [];
const hasFailure = () => results.some(([, result]) => result.startsWith("FAILED"));
// No suite runs after one that has failed, so that the failures are at the end of the output.
for (const database of TEST_DATABASE ? [TEST_DATABASE] : DATABASES)
  results.push([database, hasFailure() ? "skipped, because of the failure above" : runSuite(database)]);
if (!findChromiumFile())
  results.push(["Chromium", `${REQUIRE_CHROMIUM ? "FAILED" : "skipped"}, because Chromium is not installed`]);
for (const [platform, result] of results) console.log(`Tests on ${platform}: ${result}.`);
if (hasFailure()) process.exitCode = 1;
