import { expect, vi } from "vitest";
import { startChat } from "../bot/chat-fixture";
import { ENDPOINTS, startProxy } from "../proxy/proxy-fixture";
import { postgresTest } from "../support/database";
import { waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";
import { advanceClocks } from "./cluster-fixture";

async function startThreeWorkers(options = {}) {
  const holder = await startPurser(options);
  return [holder, await holder.startPeer(), await holder.startPeer()];
}

postgresTest("the burn rate and the runaway threshold count the spend of every worker", async () => {
  const pursers = await startThreeWorkers({ settings: { spend: { runaway: { usdPer10Min: 1 } } } });

  for (const purser of pursers) await purser.spendUsd(0.4);

  for (const purser of pursers) expect((await purser.get("/status")).body.burn.usdPerHour).toBe(1.2);
  expect(pursers.flatMap(({ listAlerts }) => listAlerts("runaway"))).toMatchObject([{ fields: { spentUsd: 1.2 } }]);
});

postgresTest("spend from an hour ago is replaced in the burn rate, not added to it", async () => {
  const purser = await startPurser();
  await purser.spendUsd(0.4);
  purser.clock.advance({ hours: 1 });
  await purser.spendUsd(0.1);

  expect((await purser.get("/status")).body.burn.usdPerHour).toBe(0.1);
});

postgresTest("five wrong PINs across three workers lock the PIN on each", async () => {
  const pursers = await startThreeWorkers();
  const plan = (await pursers[0].renderPlan({ action: "caps-adjust", scope: "all", dailyCapUsd: 200 })).body;

  for (let attempt = 0; attempt < 5; attempt++) await pursers[attempt % 3].commit(plan, "000000");

  for (const purser of pursers) expect((await purser.commit(plan)).body.error).toBe("pin_locked");
});

postgresTest("a plan that one worker rendered is committed once by two others", async () => {
  const [renderer, ...committers] = await startThreeWorkers();
  const plan = (await renderer.renderPlan({ action: "caps-adjust", scope: "all", dailyCapUsd: 200 })).body;

  const responses = await Promise.all(committers.map((purser) => purser.commit(plan)));

  expect(responses.map(({ body }) => body.error ?? "committed").sort()).toEqual(["committed", "plan_used"]);
  expect((await renderer.getBudget()).windows.daily.capUsd).toBe(200);
});

postgresTest("a freeze on one worker refuses a call that waits for budget on another", async () => {
  const proxy = await startProxy({ dailyCapUsd: 1 });
  const peer = await proxy.purser.startPeer();
  await peer.reserveUsd(0.999);
  const waitingCall = proxy.callEndpoint("chat");
  await proxy.waitForQueueLength(1);

  await peer.freeze();
  await advanceClocks(400, [proxy.purser], 200);

  expect((await waitingCall).refusal).toBe("frozen");
  expect(proxy.provider.requests).toEqual([]);
});

postgresTest("a door that fails on two workers raises one alert", async () => {
  const proxy = await startProxy();
  const peer = await proxy.purser.startPeer({ settings: { doors: { openai: { baseUrl: proxy.provider.url } } } });
  proxy.provider.answer = (_request, response) => void response.writeHead(500).end();

  for (let callCount = 0; callCount < 3; callCount++)
    for (const purser of [proxy.purser, peer]) expect((await purser.post(...ENDPOINTS.chat)).status).toBe(500);

  for (const purser of [proxy.purser, peer])
    await waitUntil(async () => (await purser.get("/status")).body.doors[0].health.state === "failing");
  expect([proxy.purser, peer].flatMap(({ listAlerts }) => listAlerts("door-failing"))).toHaveLength(1);
});

postgresTest("a follower pairs the holder's bot, and its test alert is delivered", async () => {
  const { telegram, purser } = await startChat({ paired: false });
  const follower = await purser.startPeer();

  const code = new URL((await follower.post("/telegram/pairing")).body.privateUrl).searchParams.get("start");
  await telegram.sendCommand(`/start ${code}`);
  expect((await follower.get("/telegram")).body.paired).toBe(true);

  let response;
  void follower.post("/alerts/test").then((result) => (response = result));
  await telegram.waitUntil(() => response);
  expect(response.body).toEqual({ delivered: true });
  expect(telegram.findMessages("This is a test alert")).toHaveLength(1);
});

postgresTest("a token that one worker has revoked cannot reserve, settle or release on another", async () => {
  const first = await startPurser();
  const second = await first.startPeer();

  for (const route of ["reserve", "settle", "release"]) {
    const agent = second.withToken((await first.addAgent(route)).token);
    const { reserveId } = (await agent.reserve()).body;
    await first.call("DELETE", `/agents/${route}`);

    const response = await (route === "release"
      ? agent.post("/routing-spend/release", { reserveId })
      : agent[route]({ reserveId: route === "settle" ? reserveId : undefined }));

    expect(response.status, route).toBe(401);
  }
});

postgresTest("a reserve and a settle load their call in the round trip that takes the lock", async () => {
  const purser = await startPurser();
  const runStatements = vi.spyOn(purser.worker.store.driver, "run");

  await purser.spendUsd(0.01, { reserveId: "draft-1" });

  const statements = runStatements.mock.calls.flat(2);
  expect(statements.filter(({ head }) => head?.startsWith("SELECT"))).toEqual([]);
});
