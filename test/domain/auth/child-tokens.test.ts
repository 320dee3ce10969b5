import { expect, test } from "vitest";
import { PurserClient } from "../../../src/client";
import { postgresTest } from "../../support/database";
import { startPurser } from "../../support/purser";

const requestToken = (parent, fields = {}) => parent.post("/routing-spend/tokens", { budgetUsd: 1, ...fields });
const revokeToken = (caller, { tokenId }) => caller.call("DELETE", `/routing-spend/tokens/${tokenId}`);

async function createChild(parent, fields = {}) {
  const { body } = await requestToken(parent, fields);
  return { ...parent.withToken(body.token), ...body };
}

async function createFixture() {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout", { tags: { team: "research" } });
  const child = await createChild(scout, { tags: { run: "1" } });
  const grandchild = await createChild(child, { budgetUsd: 50, tags: { RUN: "2", team: "x", step: "a" } });
  return { purser, scout, child, grandchild };
}

test("a child spends as its agent, with its ancestors' tags and under their budgets", async () => {
  const { purser, scout, child, grandchild } = await createFixture();
  await child.spendUsd(0.25);
  await grandchild.spendUsd(0.5, { tags: { step: "b" } });

  expect((await grandchild.reserveUsd(0.5)).body.message).toContain(`lifetime cap of token:${child.tokenId} has $0.25`);
  expect((await scout.reserveUsd(5)).status).toBe(201);
  expect((await purser.listCalls())[1]).toMatchObject({
    agent: "scout",
    tokenId: grandchild.tokenId,
    tags: { run: "1", step: "a", team: "research" },
  });
});

test("revoking a token stops its descendants, and returns their cost each time", async () => {
  const { purser, scout, child, grandchild } = await createFixture();
  await grandchild.spendUsd(0.5);
  await child.reserveUsd(0.25);
  const { spend } = new PurserClient({ url: purser.worker.url, token: scout.token });

  expect(await spend.revokeToken(child.tokenId)).toEqual({ costUsd: 0.75, heldUsd: 0.25 });
  expect(await spend.revokeToken(grandchild.tokenId)).toEqual({ costUsd: 0.5, heldUsd: 0 });
  expect([(await grandchild.reserve()).status, await spend.tokens()]).toEqual([401, []]);
});

test("only an ancestor or the admin can revoke a token", async () => {
  const { purser, child, grandchild } = await createFixture();
  for (const caller of [await purser.addAgent("other"), child, grandchild])
    expect((await revokeToken(caller, child)).status).toBe(404);
  expect((await revokeToken(purser, { tokenId: "t1-000000000000" })).status).toBe(404);
  expect((await revokeToken(child, grandchild)).status).toBe(200);
  expect((await revokeToken(purser, child)).status).toBe(200);
});

test("a token can settle and release only its own holds, even if another uses the same reserveId", async () => {
  const { scout, child, grandchild } = await createFixture();
  await scout.reserve({ reserveId: "a" });

  expect((await child.settle({ reserveId: "a" })).status).toBe(404);
  expect((await child.post("/routing-spend/release", { reserveId: "a" })).status).toBe(404);
  for (const caller of [child, grandchild]) expect((await caller.reserve({ reserveId: "a" })).status).toBe(201);
});

test("only the admin can name another agent, and its own child is no admin", async () => {
  const { purser, scout } = await createFixture();
  await purser.addAgent("other");

  expect((await requestToken(scout, { agent: "other" })).status).toBe(403);
  expect((await requestToken(purser, { agent: "unknown" })).status).toBe(404);
  await (await createChild(purser, { agent: "OTHER" })).spendUsd(0.1);
  expect((await purser.listCalls())[0].agent).toBe("other");
  const adminChild = await createChild(purser);
  expect((await adminChild.get("/status")).status).toBe(403);
  expect((await requestToken(adminChild, { agent: "other" })).status).toBe(403);
});

test("a child expires no later than its parent, and then leaves memory", async () => {
  const purser = await startPurser();
  const child = await createChild(purser, { ttlSeconds: 60 });
  const grandchild = await createChild(child, { ttlSeconds: 3600 });
  await grandchild.spendUsd(0.1);
  await purser.freeze(`token:${child.tokenId}`);
  purser.clock.advance({ seconds: 60 });

  expect([grandchild.expiresAt, (await grandchild.reserve()).status]).toEqual([child.expiresAt, 401]);
  await purser.runJob("maintenanceSweep");
  expect([purser.worker.store.tables.childTokens.groupCount, purser.worker.freezes.list()]).toEqual([0, []]);
  expect((await revokeToken(purser, child)).body.costUsd).toBe(0.1);
});

test("the depth and the count of child tokens are limited", async () => {
  const purser = await startPurser();
  let parent = await purser.addAgent("scout");
  for (let depth = 1; depth <= 8; depth++) parent = await createChild(parent);
  expect((await requestToken(parent)).body.message).toContain("maximum depth of 8");

  const { childTokens, agents } = purser.worker;
  await Promise.all(Array.from({ length: 992 }, () => childTokens.create(agents.find("scout"), { budgetUsd: 1 })));
  expect((await requestToken(purser, { agent: "scout" })).body.error).toBe("quota_exceeded");
});

async function expectDescendantsToStop({ purser, child, grandchild }, otherWorker) {
  const remoteGrandchild = otherWorker.withToken(grandchild.token);
  for (const scope of [`token:${child.tokenId}`, "agent:scout"]) {
    expect((await remoteGrandchild.reserve()).status).toBe(201);
    await purser.freeze(scope);
    expect((await remoteGrandchild.reserve()).body.reason).toBe("frozen");
    await purser.apply({ action: "unfreeze", scope });
  }
  await purser.call("DELETE", "/agents/scout");
  await purser.addAgent("scout");
  expect((await remoteGrandchild.reserve()).status).toBe(401);
}

test("freezing or revoking a token or its agent stops its descendants", async () => {
  const fixture = await createFixture();
  await expectDescendantsToStop(fixture, fixture.purser);
});

postgresTest("freezing or revoking a token or its agent stops its descendants on another worker", async () => {
  const fixture = await createFixture();
  await expectDescendantsToStop(fixture, await fixture.purser.startPeer());
});
