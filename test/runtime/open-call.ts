import { startProxy } from "../proxy/proxy-fixture";
import { waitUntil } from "../support/helpers";

/** Starts a worker with one proxied call that the provider keeps open until `finishCall`. */
export async function startProxyWithOpenCall() {
  const proxy = await startProxy();
  const finishCallbacks = proxy.provider.holdCalls();
  const openCall = proxy.callEndpoint("chat");
  await waitUntil(() => finishCallbacks.length === 1);
  return { proxy, openCall, finishCall: finishCallbacks[0] };
}
