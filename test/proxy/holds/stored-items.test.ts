import { expect, test } from "vitest";
import { startStream } from "../../support/fake-provider";
import { formatSseEvent } from "../../support/provider-replies";
import { startProxy } from "../proxy-fixture";
import { setReply } from "./support";

const REFERENCES = [
  ["responses", { previous_response_id: "resp_1" }, 50_500],
  ["responses", { conversation: "conv_1" }, 50_500],
  ["responses", { conversation: { id: "conv_1" } }, 50_500],
  ["responses", { input: [{ type: "item_reference", id: "rs_1" }] }, 500],
  ["responses", { input: [{ type: "reasoning", id: "rs_1", summary: [] }] }, 500],
  ["messages", { thread: { type: "continue", previous_message_id: "msg_1" } }, 1.25 * 50_500],
];

/** The hold of a call that refers to nothing. */
const PLAIN_HOLD_USD = 0.0125;

/** Stores a response, a conversation, an item and a thread for `scout`, with 50,000 input and 500 output tokens. */
async function startWithStoredItems() {
  const proxy = await startProxy({ dailyCapUsd: 10 });
  setReply(proxy.provider, { input: 50_000 }, { conversation: { id: "conv_1" }, output: [{ id: "rs_1" }] });
  const prompt = "x".repeat(50_000);
  await proxy.callAndSettle("responses", { input: prompt });
  await proxy.callAndSettle("messages", { system: prompt, thread: { type: "create" } });
  setReply(proxy.provider, {}, { id: "next" });
  return proxy;
}

test.each(REFERENCES)("%s %j holds the stored token count, also after a restart", async (endpoint, fields, tokens) => {
  const proxy = await startWithStoredItems();
  await proxy.purser.restart();
  const { reserveUsd } = await proxy.callAndSettle(endpoint, fields);
  expect(reserveUsd).toBeCloseTo(PLAIN_HOLD_USD + tokens / 1e6, 3);
});

test("another agent gets 404 for each stored id, on POST and on GET, and nothing is forwarded", async () => {
  const proxy = await startWithStoredItems();
  const { token } = await proxy.purser.addAgent("other");
  const replies = await Promise.all([
    ...REFERENCES.map(([endpoint, fields]) => proxy.callEndpoint(endpoint, fields, { token })),
    proxy.sendRequest("/doors/openai/v1/responses/resp_1", undefined, { token }),
    proxy.sendRequest("/doors/openai/v1/responses/resp%5f1", undefined, { token }),
    proxy.sendRequest("/doors/openai/v1/responses/input_tokens", { previous_response_id: "resp_1" }, { token }),
  ]);
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([404]));
  expect(proxy.provider.requests).toHaveLength(2);
  expect((await proxy.sendRequest("/doors/openai/v1/responses/resp_1")).status).toBe(200);
});

test("another agent gets 404 for the id of a response that is still streaming", async () => {
  const proxy = await startProxy();
  const { token } = await proxy.purser.addAgent("other");
  proxy.provider.answer = (_request, response) =>
    void startStream(response).write(formatSseEvent({ type: "response.created", response: { id: "resp_1" } }));
  const stream = await proxy.startCall("responses", { stream: true }).response;
  await new Promise((resolve) => stream.once("data", resolve));
  expect((await proxy.callEndpoint("responses", { previous_response_id: "resp_1" }, { token })).status).toBe(404);
});

test("an id that never passed through the proxy, or has expired, holds the context window", async () => {
  const proxy = await startWithStoredItems();
  expect((await proxy.callAndSettle("responses", { previous_response_id: "resp_other" })).reserveUsd).toBe(0.21);
  proxy.purser.clock.advance({ days: 32 });
  expect((await proxy.callAndSettle("responses", { previous_response_id: "resp_1" })).reserveUsd).toBe(0.21);
});

test("a failed call does not reset the token count of its conversation", async () => {
  const proxy = await startWithStoredItems();
  proxy.provider.answer = () => ({ id: "resp_2", conversation: { id: "conv_1" }, error: { code: 429 } });
  expect((await proxy.callAndSettle("responses", { conversation: "conv_1" })).costUsd).toBe(0);
  expect((await proxy.callAndSettle("responses", { conversation: "conv_1" })).reserveUsd).toBeGreaterThan(0.06);
});
