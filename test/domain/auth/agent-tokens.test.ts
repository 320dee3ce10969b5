import { expect, test, vi } from "vitest";
import { PIN } from "../../support/api";
import { postgresTest } from "../../support/database";
import { waitUntil } from "../../support/helpers";
import { runCli } from "../../support/processes";
import { startPurser } from "../../support/purser";

const getAgent = async (purser) => (await purser.get("/agents")).body.agents[0];
const getStatus = async (client) => (await client.get("/routing-spend/caps")).status;
const rotateToken = async (purser, fields = {}) =>
  purser.withToken((await purser.apply({ action: "agent-rotate", name: "Scout", ...fields })).token);
const createChild = async (parent) =>
  parent.withToken((await parent.post("/routing-spend/tokens", { budgetUsd: 1 })).body.token);

test("a rotation keeps the agent's options, caps and history, and the new token settles an open hold", async () => {
  const purser = await startPurser();
  const options = { clampOutput: true, topUpWaitSeconds: 60, allowedModels: ["m"], tags: { team: "red" } };
  const [scout, other] = [await purser.addAgent("scout", options), await purser.addAgent("writer")];
  await purser.apply({ action: "caps-adjust", scope: "scout", dailyCapUsd: 2 });
  await scout.spendUsd(0.5);
  await scout.reserveUsd(1, { reserveId: "open" });

  await rotateToken(purser);
  const rotated = await rotateToken(purser);
  await purser.restart();

  expect(await getAgent(purser)).toMatchObject({ name: "scout", ...options, previousTokens: [] });
  expect([await getStatus(scout), (await other.settle({ reserveId: "open" })).status]).toEqual([401, 404]);
  expect((await rotated.reserveUsd(1, { reserveId: "open" })).status).toBe(200);
  expect((await rotated.settle({ reserveId: "open", outputTokens: 10_000 })).body).toEqual({ costUsd: 0.1 });
  expect((await purser.getBudget("agent:scout")).windows.daily).toMatchObject({ capUsd: 2, committedUsd: 0.6 });
});

test("the previous token and its children work until the overlap ends, under the current options", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");
  const child = await createChild(scout);
  const rotated = await rotateToken(purser, { overlapSeconds: 600 });
  await purser.apply({ action: "agent-update", name: "scout", allowedModels: ["other"] });

  purser.clock.advance({ seconds: 599 });
  for (const client of [scout, child]) expect((await client.reserve()).body.reason).toBe("model-not-allowed");
  expect((await getAgent(purser)).previousTokens).toEqual([
    { expiresAt: purser.clock.now() + 1000, lastUsedAt: purser.clock.now() },
  ]);

  purser.clock.advance({ seconds: 1 });
  expect(await Promise.all([scout, child, rotated].map(getStatus))).toEqual([401, 401, 200]);
});

test.each([
  ["a revocation", (purser) => purser.call("DELETE", "/agents/scout")],
  ["a rotation with no overlap", (purser) => rotateToken(purser)],
])("%s ends an earlier overlap", async (_title, endOverlap) => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");
  const rotated = await rotateToken(purser, { overlapSeconds: 600 });
  await endOverlap(purser);
  expect([await getStatus(scout), await getStatus(rotated)]).toEqual([401, 401]);
});

test("a token's last use is written at most once a minute", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");
  expect((await getAgent(purser)).lastUsedAt).toBeNull();
  const writeSpy = vi.spyOn(purser.worker.store.tables.agents, "applyToMemory");
  const startedAt = purser.clock.now();

  for (let index = 0; index < 6; index++) {
    await Promise.all([getStatus(scout), getStatus(scout)]);
    purser.clock.advance({ seconds: 10 });
  }
  expect([(await getAgent(purser)).lastUsedAt, writeSpy.mock.calls.length]).toEqual([startedAt, 1]);

  await getStatus(scout);
  await purser.restart();
  expect((await getAgent(purser)).lastUsedAt).toBe(startedAt + 60_000);
});

test("each revoked or replaced token that is still in use raises one alert, and an unknown token none", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");
  const rotated = await rotateToken(purser);
  await purser.call("DELETE", "/agents/scout");
  const sendRequests = async () => {
    await Promise.all([1, 2, 3].map(() => scout.post("/doors/openai/v1/chat/completions")));
    await Promise.all([rotated, rotated, purser.withToken("purser-unknown")].map(getStatus));
    await purser.restart(() => purser.clock.advance({ days: 2 }));
  };

  await sendRequests();
  await sendRequests();

  expect(purser.listAlerts("revoked-token-used")).toMatchObject([
    { fields: { agent: "scout" } },
    { fields: { agent: "scout" } },
  ]);
});

test("agents rotate prints the new token, and agents lists the overlap and the last use", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout", { allowedModels: ["m*"] });
  const rejected = await runCli(purser, ["agents", "rotate", "scout", "--overlap", "soon"], PIN);
  expect([rejected.code, rejected.stderr]).toEqual([2, expect.stringContaining("--overlap: expected a duration")]);

  const { stdout } = await runCli(purser, ["agents", "rotate", "SCOUT", "--overlap", "1,5 hours"], PIN);
  expect(stdout).toContain("stops working after 90 min");
  await purser.withToken(/only once:\n# (\S+)/.exec(stdout)[1]).spendUsd(0.1);
  expect((await runCli(purser, ["agents"])).stdout).toMatch(
    /^scout +1 Jul.* 1 Jul.* only m\*\nA previous token of scout works until .*never/m,
  );

  purser.clock.advance({ minutes: 90 });
  await getStatus(scout);
  expect((await waitUntil(() => purser.listAlerts("revoked-token-used")[0])).text).toContain(
    "A replaced token of scout",
  );
});

postgresTest(
  "a rotation applies on another worker, and two workers raise one alert for the previous token",
  async () => {
    const purser = await startPurser();
    const peer = await purser.startPeer();
    const scout = await purser.addAgent("scout");
    const { reserveId } = (await scout.reserve()).body;
    const rotated = await rotateToken(purser);

    expect((await peer.withToken(rotated.token).settle({ reserveId })).status).toBe(200);
    expect(await Promise.all([scout, peer.withToken(scout.token)].map(getStatus))).toEqual([401, 401]);
    await Promise.all([purser, peer].map(({ worker }) => worker.store.synchronize()));

    expect([purser, peer].flatMap((each) => each.listAlerts("revoked-token-used"))).toHaveLength(1);
    expect((await getAgent(purser)).lastUsedAt).toBe(purser.clock.now());
  },
);
