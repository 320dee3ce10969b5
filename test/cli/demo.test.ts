import fs from "node:fs";
import { expect, test } from "vitest";
import { createBrowser, getLinkToken } from "../http/dashboard/support";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { runCli, spawnProcess } from "../support/processes";

test("the demo shows the alerts, the refusal at the cap and a freeze, and deletes its temporary home", async () => {
  const directory = createTempDirectory();

  const { code, stdout } = await runCli(
    { env: { PURSER_HOME: directory, TMPDIR: directory, PURSER_PORT: "not read" } },
    ["demo"],
  );

  expect(code).toBe(0);
  expect(stdout).toMatch(
    /Runaway.*50% reached.*80% reached.*429 cap-exceeded.*Cap reached.*All spending was frozen.*429 frozen/s,
  );
  expect(stdout).toContain("8 reached the provider, for $1.01");
  expect(fs.readdirSync(directory)).toEqual([]);
});

test("the dashboard demo signs in to a month of history, and deletes it on Ctrl-C", async () => {
  const directory = createTempDirectory();
  const demo = spawnProcess(process.execPath, ["bin/purser.js", "demo", "--dashboard"], { env: { TMPDIR: directory } });
  const [link] = await waitUntil(() => /http\S+(?=\n)/.exec(demo.result.stdout));
  const target = { worker: { url: new URL(link).origin } };
  const { headers } = await createBrowser(target).post("/dashboard/session", { token: getLinkToken(link) });
  const browser = createBrowser(target, headers["set-cookie"].split(";")[0]);
  const getBody = async (path) => (await browser.get(path)).body;

  expect((await getBody("/routing-spend/summary?period=all&grain=day")).rows.length).toBeGreaterThan(30);
  expect((await getBody("/status")).flows.needSomeoneCount).toBe(2);
  expect((await getBody("/routing-spend/prices")).prices.filter(({ stale }) => stale)).toHaveLength(1);
  expect((await getBody("/activity?type=refusal")).entries).not.toEqual([]);

  expect((await demo.kill("SIGINT")).code).toBe(130);
  expect(fs.readdirSync(directory)).toEqual([]);
}, 90_000);
