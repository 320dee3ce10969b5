import { buildGoLivePlan } from "../../support/api";
import { startFakeProvider } from "../../support/fake-provider";
import { waitUntil } from "../../support/helpers";
import { buildDefaultReply } from "../../support/provider-replies";
import { MODEL_M_WITH_LIMITS, startProxy } from "../proxy-fixture";

export const createMessages = (content) => [{ role: "user", content }];

export const createAllowanceStep = (door) => ({ action: "go-live", door, toolAllowanceUsd: 0.5 });

/** Makes every reply the default one for `content`, with `fields` replacing its top-level fields. */
export function setReply(provider, content, fields = {}) {
  provider.answer = (request) => {
    const reply = buildDefaultReply(request, content);
    return Array.isArray(reply) ? reply : { ...reply, ...fields };
  };
}

export const getSpentUsd = async (proxy) =>
  (await proxy.waitForSettledCalls()).reduce((sum, { costUsd }) => sum + costUsd, 0);

/** Repeats `sendCall` until it is refused. */
export async function callUntilRefused(sendCall) {
  for (let servedCount = 0; servedCount < 500; servedCount++) {
    const reply = await sendCall(servedCount);
    if (reply.refusal) return { servedCount, refusedReply: reply };
    if (reply.status !== 200) throw new Error(reply.text);
  }
  throw new Error("500 calls were served without a refusal");
}

/**
 * Starts `callerCount` calls at once. The provider answers in rounds: each starts when every unanswered call is open or
 * queued, so concurrency is the highest that admission allows. Each round takes `roundSeconds` on the fake clock.
 */
export async function runConcurrentCalls(proxy, callerCount, sendCall, { roundSeconds = 0 } = {}) {
  const { answer } = proxy.provider;
  const completeCallbacks = [];
  proxy.provider.answer = async (request, response) => {
    if (!/tokens$/i.test(request.path)) await new Promise((resolve) => completeCallbacks.push(resolve));
    return answer(request, response);
  };
  let unansweredCount = callerCount;
  const replies = Array.from({ length: callerCount }, (_, index) => sendCall(index).finally(() => unansweredCount--));
  const roundSizes = [];
  const isStable = () =>
    completeCallbacks.length + proxy.getQueueLength() === unansweredCount &&
    completeCallbacks.length === proxy.purser.worker.ledger.openHoldCount;
  while (unansweredCount > 0) {
    await waitUntil(isStable);
    if (completeCallbacks.length > 0) roundSizes.push(completeCallbacks.length);
    const round = completeCallbacks.splice(0);
    // With no call open, only their retry timers wake the queued calls.
    proxy.purser.clock.advance({ seconds: round.length > 0 ? roundSeconds : 1 });
    for (const complete of round) complete();
  }
  proxy.provider.answer = answer;
  return { replies: await Promise.all(replies), roundSizes };
}

/** Starts a proxy with one more paid door, which has its own fake provider. `basePath` ends its `baseUrl`. */
export async function startWithDoor(
  door,
  { doorSettings = {}, basePath = "", points = [MODEL_M_WITH_LIMITS], dailyCapUsd = 100, steps = [], agent = {} } = {},
) {
  const provider = await startFakeProvider();
  const proxy = await startProxy({
    agent,
    settings: { doors: { [door]: { baseUrl: provider.url + basePath, ...doorSettings } } },
    env: { [`PURSER_KEY_${door.toUpperCase()}`]: "door-key-0123456789" },
  });
  await proxy.purser.apply(buildGoLivePlan({ doors: [door], points, dailyCapUsd }));
  for (const step of steps) await proxy.purser.apply(step);
  const sendChat = (fields = {}, path = "/v1/chat/completions") =>
    proxy.sendRequest(`/doors/${door}${path}`, { model: "m", messages: createMessages("Hello"), ...fields });
  return { ...proxy, provider, sendChat };
}
