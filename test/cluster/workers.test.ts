import { expect } from "vitest";
import { DAY_MS } from "../../src/lib/clock";
import { DIFFERENCE_GRACE_MS } from "../../src/runtime/worker-alerts";
import { HEARTBEAT_TIMEOUT_MS } from "../../src/runtime/worker-registry";
import { startProxyWithOpenCall } from "../runtime/open-call";
import { ADMIN_TOKEN } from "../support/api";
import { createFakeClock } from "../support/clock";
import { postgresTest } from "../support/database";
import { waitUntil } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { advanceClocks, listWorkerRoles, spawnPeer } from "./cluster-fixture";

postgresTest("a worker that vanishes raises one alert from two survivors, and its open call is booked", async () => {
  const { proxy, finishCall } = await startProxyWithOpenCall();
  const clock = createFakeClock();
  const survivors = [await proxy.purser.startPeer({ clock }), await proxy.purser.startPeer({ clock })];

  await advanceClocks(2 * HEARTBEAT_TIMEOUT_MS, survivors);

  expect(survivors.flatMap(({ listAlerts }) => listAlerts("worker-vanished"))).toMatchObject([
    { fields: { openCallCount: 1, remainingWorkerCount: 2 } },
  ]);
  await waitUntil(async () => (await survivors[0].listCalls())[0].state === "expired");
  expect(await listWorkerRoles(survivors[1])).toEqual(["holder", "follower"]);
  finishCall();
});

postgresTest("differing settings are reported by fingerprint, in the status and in one alert", async () => {
  const holder = await startPurser();
  const follower = await holder.startPeer({
    env: { PURSER_TOKEN: "another-admin-token" },
    settings: {
      timezone: "Asia/Tokyo",
      doors: { openai: { baseUrl: "http://127.0.0.1:1/other" } },
      chains: { cheap: [{ door: "openai", modelId: "m" }] },
    },
  });

  await advanceClocks(2 * DIFFERENCE_GRACE_MS, [holder, follower]);

  const { status, workerProblems } = (await holder.get("/status")).body;
  expect(status).toBe("ok");
  expect(workerProblems.map(({ setting }) => setting)).toEqual(["doors", "chains", "timezone", "PURSER_TOKEN"]);
  const alerts = [holder, follower].flatMap(({ listAlerts }) => listAlerts("workers-differ"));
  expect(alerts).toMatchObject([{ fields: { problems: workerProblems } }]);
  expect(JSON.stringify(alerts)).not.toMatch(new RegExp(`${ADMIN_TOKEN}|another-admin-token|Tokyo|/other`));
});

postgresTest("the order of the entries in purser.yaml is no difference", async () => {
  const links = [{ door: "openai", modelId: "m" }];
  const holder = await startPurser({ settings: { chains: { first: links, second: links } } });
  await holder.startPeer({ settings: { chains: { second: links, first: links } } });

  expect((await holder.get("/status")).body).toMatchObject({ workers: [{}, {}], workerProblems: [] });
});

postgresTest("a worker whose clock is a day ahead resets no window, and `purser status` reports it", async () => {
  const fixture = await createProcessFixture();
  await fixture.start();
  await fixture.goLive({ dailyCapUsd: 1 });
  await fixture.spendUsd(0.6);
  const clockPatch = `const readTime = Date.now; Date.now = () => readTime() + ${DAY_MS};`;
  const skewed = await spawnPeer(fixture, {
    env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(clockPatch)}` },
  });

  expect((await skewed.reserveUsd(0.6)).body.reason).toBe("cap-exceeded");

  const { stdout } = await runCli(fixture, ["status"]);
  expect(stdout).toMatch(new RegExp(`\\(pid ${skewed.child.pid}\\) is 1,?440 minutes ahead of the database server's`));
  expect(stdout).toMatch(/Workers:\n.*: holder, version [\d.]+, last heartbeat \d+ s ago\n.*: follower, version/);
});
