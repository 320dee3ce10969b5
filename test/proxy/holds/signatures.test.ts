import { expect, test } from "vitest";
import { sendReply } from "../../support/fake-provider";
import { waitUntil } from "../../support/helpers";
import { startProxy } from "../proxy-fixture";
import { runConcurrentCalls, setReply } from "./support";

/** Below the $0.84 that model m costs at its limits. */
const SMALL_CAP_USD = 0.8;

const measureRoundSizes = async (proxy, fields = {}, headers = {}) =>
  (await runConcurrentCalls(proxy, 3, () => proxy.callEndpoint("chat", fields, { headers }))).roundSizes;

/** Makes one call that exceeds its limit of 1,000 tokens by 2,000. Later replies obey the limit. */
async function startAfterOverrun() {
  const proxy = await startProxy({ dailyCapUsd: SMALL_CAP_USD });
  const { reserveUsd: plainHoldUsd } = await proxy.callAndSettle("chat");
  setReply(proxy.provider, { output: 3000 });
  expect((await proxy.callAndSettle("chat")).costUsd).toBe(0.031);
  setReply(proxy.provider, {});
  const measureAddedHoldUsd = async (fields = {}) =>
    (await proxy.callAndSettle("chat", fields)).reserveUsd - plainHoldUsd;
  return { proxy, measureAddedHoldUsd };
}

test.each([
  [{ new_field: 1 }, {}],
  [{}, { "openai-beta": "new-feature" }],
  [{}, { "x-anthropic-beta": "new-feature" }],
])("a call with the unknown fields %j or headers %j runs alone until it has settled", async (fields, headers) => {
  const proxy = await startProxy({ dailyCapUsd: SMALL_CAP_USD });
  expect(await measureRoundSizes(proxy)).toEqual([1, 2]);
  expect(await measureRoundSizes(proxy, fields, headers)).toEqual([1, 2]);
  expect(await measureRoundSizes(proxy, fields, headers)).toEqual([3]);
});

test("an agent that varies its unknown fields has one trial open at a time", async () => {
  const proxy = await startProxy({ dailyCapUsd: SMALL_CAP_USD });
  const { roundSizes } = await runConcurrentCalls(proxy, 3, (index) =>
    proxy.callEndpoint("chat", { [`f${index}`]: 1 }),
  );
  expect(roundSizes).toEqual([1, 1, 1]);
});

test("further unverified calls are held at the model's maximum while the budget allows", async () => {
  const proxy = await startProxy({ dailyCapUsd: 2 });
  const completeCallbacks = proxy.provider.holdCalls();
  for (let index = 0; index < 4; index++) proxy.startCall("chat");
  await waitUntil(() => completeCallbacks.length === 3);
  await proxy.waitForQueueLength(1);
  expect((await proxy.purser.getBudget()).heldUsd).toBeCloseTo(0.012 + 2 * 0.84, 3);
});

test("an error response does not verify a signature", async () => {
  const proxy = await startProxy({ dailyCapUsd: SMALL_CAP_USD });
  proxy.provider.answer = (_request, response) => sendReply(response, { error: {} }, 400);
  expect(await measureRoundSizes(proxy)).toEqual([1, 1, 1]);
});

test("an overrun alerts, makes its signature unverified, and adds twice its excess to later holds", async () => {
  const { proxy, measureAddedHoldUsd } = await startAfterOverrun();
  expect(proxy.purser.listAlerts("overrun")).toHaveLength(1);
  expect(await measureRoundSizes(proxy)).toEqual([1, 2]);
  expect(await measureAddedHoldUsd()).toBeCloseTo(0.04, 6);
  expect(await measureAddedHoldUsd({ new_field: 1 })).toBeCloseTo(0.04, 3);
});

test("a verified signature and its excess survive a restart", async () => {
  const { proxy, measureAddedHoldUsd } = await startAfterOverrun();
  await proxy.callAndSettle("chat");
  await proxy.purser.restart();
  expect(await measureRoundSizes(proxy)).toEqual([3]);
  expect(await measureAddedHoldUsd()).toBeCloseTo(0.04, 6);
});

test("an excess expires after 30 days, and its signature then needs one new trial", async () => {
  const { proxy, measureAddedHoldUsd } = await startAfterOverrun();
  proxy.purser.clock.advance({ days: 29 });
  expect(await measureAddedHoldUsd()).toBeCloseTo(0.04, 6);
  proxy.purser.clock.advance({ days: 1 });
  expect(await measureRoundSizes(proxy)).toEqual([1, 2]);
  expect(await measureRoundSizes(proxy)).toEqual([3]);
  expect(await measureAddedHoldUsd()).toBe(0);
});

test("a repeat of an excess renews it, although the larger hold covers the call", async () => {
  const { proxy, measureAddedHoldUsd } = await startAfterOverrun();
  setReply(proxy.provider, { output: 3000 });
  for (let index = 0; index < 2; index++) {
    proxy.purser.clock.advance({ days: 20 });
    expect(await measureAddedHoldUsd()).toBeCloseTo(0.04, 6);
  }
});

test("at most 5,000 signatures are stored, and those with an excess are kept", async () => {
  const { proxy, measureAddedHoldUsd } = await startAfterOverrun();
  const { store } = proxy.purser.worker;
  await store.write((transaction) => {
    const insert = transaction.prepare("INSERT INTO signatures VALUES (?, 1, ?, 0, 0, 0, 1, 0)");
    for (let index = 1; index < 5000; index++) insert.run(`openai m\nf${index}`, proxy.purser.clock.now() + 1);
  });
  await proxy.callAndSettle("chat", { new_field: 1 });
  expect(store.prepare("SELECT count(*) FROM signatures").pluck().get()).toBe(5000);
  expect(await measureAddedHoldUsd()).toBeCloseTo(0.04, 6);
});
