import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { expect, test } from "vitest";
import { sendReply } from "../support/fake-provider";
import { registerCleanup } from "../support/helpers";
import { buildDefaultReply } from "../support/provider-replies";
import { startProxy } from "./proxy-fixture";

function freezeAfterAdmission({ purser }, scope) {
  const { admissionController } = purser.worker;
  const reserve = admissionController.reserve.bind(admissionController);
  admissionController.reserve = (reservation) => reserve(reservation).finally(() => purser.freeze(scope));
}

test("a request that the provider rejected is not sent again after a freeze, and its caller gets the refusal", async () => {
  const proxy = await startProxy({
    steps: [{ action: "go-live", door: "local", free: true }],
    env: { PURSER_KEY_LOCAL: "key" },
  });
  proxy.provider.answer = async (_, response) => {
    await proxy.purser.freeze();
    sendReply(response, { error: { message: "Unknown field: stream_options" } }, 400);
  };
  const body = { model: "m", messages: [], stream: true };

  expect(await proxy.sendRequest("/doors/local/v1/chat/completions", body)).toMatchObject({ refusal: "frozen" });
  expect(proxy.provider.requests).toHaveLength(1);
});

test("a call that is frozen between its admission and its connection is not sent, and costs nothing", async () => {
  const proxy = await startProxy();
  freezeAfterAdmission(proxy, "all");

  expect(await proxy.callEndpoint("chat")).toMatchObject({ refusal: "frozen" });
  expect(proxy.provider.requests).toEqual([]);
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ costUsd: 0 }]);
});

test("a call is not sent if a freeze begins while its connection opens", async () => {
  const proxy = await startProxy();
  const freeze = () => void proxy.purser.worker.freezes.freeze({ scope: "all", actor: "test" });
  subscribe("undici:client:beforeConnect", freeze);
  registerCleanup(() => unsubscribe("undici:client:beforeConnect", freeze));

  expect(await proxy.callEndpoint("chat")).toMatchObject({ refusal: "frozen" });
  expect(proxy.provider.requests).toEqual([]);
});

test("a frozen call is not given to the connection pool, so the next call reuses the idle connection", async () => {
  const proxy = await startProxy();
  const sockets = new Set();
  proxy.provider.answer = (request, response) => {
    sockets.add(response.socket);
    return buildDefaultReply(request);
  };
  await proxy.callAndSettle("chat");
  freezeAfterAdmission(proxy, "agent:scout");
  expect(await proxy.callEndpoint("chat")).toMatchObject({ refusal: "frozen" });

  await proxy.callAndSettle("chat", {}, { token: proxy.purser.token });
  expect(sockets.size).toBe(1);
});
