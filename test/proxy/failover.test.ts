import { expect, test } from "vitest";
import { sendReply, startFakeProvider, startStream } from "../support/fake-provider";
import { waitUntil } from "../support/helpers";
import { buildDefaultReply, formatSseEvent } from "../support/provider-replies";
import { buildBody, startProxy } from "./proxy-fixture";

/** The chain's first door is `openai`, served by `provider`. Its second is served by `secondProvider`. */
async function startChain({ isFree = false, ...options } = {}) {
  const secondProvider = await startFakeProvider();
  const secondDoor = isFree ? "local" : "groq";
  const proxy = await startProxy({
    settings: {
      doors: { [secondDoor]: { wire: "openai", baseUrl: secondProvider.url } },
      chains: {
        main: [
          { door: "openai", modelId: "m" },
          { door: secondDoor, modelId: "m" },
        ],
      },
    },
    steps: isFree ? [{ action: "go-live", door: "local", free: true }] : [],
    ...options,
  });
  return {
    ...proxy,
    secondProvider,
    callChain: (fields = {}) => proxy.sendRequest("/chains/main/v1/chat/completions", buildBody("chat", fields)),
    async listChainAlertKinds() {
      await proxy.purser.worker.store.write(() => {});
      return proxy.purser.alerts.map(({ kind }) => kind).filter((kind) => kind.startsWith("chain-"));
    },
  };
}

const writeAndClose = (text) => (_, response) => void startStream(response).write(text, () => response.destroy());

test.each([408, 429, 500, 503, 529])("a chain fails over on status %i, and lists both attempts", async (status) => {
  const { provider, callChain, waitForSettledCalls } = await startChain();
  provider.answer = (_, response) => sendReply(response, { error: {} }, status);
  expect(await callChain()).toMatchObject({ status: 200, headers: { "x-purser-door": "groq" } });
  expect(await waitForSettledCalls()).toMatchObject([
    { door: "groq", httpStatus: 200, costUsd: 0.006 },
    { door: "openai", httpStatus: status, costUsd: 0 },
  ]);
});

test.each([
  ["a refused connection", undefined],
  ["a reset", (_, response) => void response.socket.resetAndDestroy()],
  ["a close after the headers", writeAndClose("")],
  ["a close within the first event", writeAndClose('data: {"choi')],
])("a chain fails over on %s", async (_, answer) => {
  const { provider, callChain, waitForSettledCalls } = await startChain();
  if (answer) provider.answer = answer;
  else provider.close();
  expect(await callChain({ stream: true })).toMatchObject({
    status: 200,
    isComplete: true,
    text: expect.stringMatching(/^data: {"id"/),
  });
  expect(await waitForSettledCalls()).toMatchObject([
    { door: "groq" },
    { door: "openai", estimated: answer !== undefined },
  ]);
});

test.each([
  ["status 400", (_, response) => sendReply(response, { error: {} }, 400)],
  ["a close after the first event", writeAndClose(formatSseEvent({ choices: [{ delta: { content: "Hi" } }] }))],
])("a chain does not fail over on %s", async (_, answer) => {
  const { provider, secondProvider, callChain, waitForSettledCalls } = await startChain();
  provider.answer = answer;
  await callChain({ stream: true });
  expect(await waitForSettledCalls()).toMatchObject([{ door: "openai" }]);
  expect(secondProvider.requests).toEqual([]);
});

test("the client gets the last door's error if every door fails", async () => {
  const { provider, secondProvider, callChain } = await startChain();
  provider.answer = (_, response) => sendReply(response, { error: "first" }, 503);
  secondProvider.answer = (_, response) => sendReply(response, { error: "second" }, 429);
  expect(await callChain()).toMatchObject({ status: 429, json: { error: "second" } });
});

test("an outage raises one chain alert, and one when the first door is back", async () => {
  const { provider, callChain, purser, waitForSettledCalls, listChainAlertKinds } = await startChain();
  provider.answer = (_, response) => void response.socket.resetAndDestroy();
  for (let count = 0; count < 6; count++) expect((await callChain()).status).toBe(200);
  expect((await waitForSettledCalls()).filter(({ door }) => door === "openai")).toHaveLength(3);
  provider.answer = (request) => buildDefaultReply(request);
  purser.clock.advance({ seconds: 30 });
  for (let count = 0; count < 2; count++) expect((await callChain()).headers["x-purser-door"]).toBe("openai");
  await waitForSettledCalls();
  expect(await listChainAlertKinds()).toEqual(["chain-fallback", "chain-recovered"]);
});

test("a fall to a free door raises one alert, which a paid call from before it does not resolve", async () => {
  const { provider, callChain, purser, waitForSettledCalls, listChainAlertKinds } = await startChain({ isFree: true });
  const completeCallbacks = provider.holdCalls();
  const slowReply = callChain();
  await waitUntil(() => completeCallbacks.length === 1);
  await purser.freeze();
  for (let count = 0; count < 3; count++) expect((await callChain()).headers["x-purser-door"]).toBe("local");
  completeCallbacks[0]();
  await slowReply;
  await waitForSettledCalls();
  expect(await listChainAlertKinds()).toEqual(["chain-fallback"]);

  provider.answer = (request) => buildDefaultReply(request);
  await purser.apply({ action: "unfreeze", scope: "all" });
  await callChain();
  await waitUntil(async () => (await listChainAlertKinds()).includes("chain-recovered"));
});
