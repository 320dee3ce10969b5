import { ProxiedCalls } from "../../../src/domain/spend/proxied-calls";
import { AdmissionQueue } from "../../../src/proxy/admission-queue";
import { BurstLimiter } from "../../../src/proxy/burst-limiter";
import { DoorCall } from "../../../src/proxy/door-call";
import { Exchange } from "../../../src/proxy/exchange";
import { Forwarder } from "../../../src/proxy/forwarder";

/** Tracks what the proxy's requests are waiting for, so that a step can wait for its effects without a fixed delay. */
export function trackProxyActivity(clock) {
  const restoreCallbacks = [];

  /** Returns a live set with one entry for each unfinished call of an async method. */
  function trackMethod({ prototype }, methodName) {
    const method = prototype[methodName];
    const invocations = new Set<{ instance }>();
    prototype[methodName] = function (...parameters) {
      const invocation = { instance: this };
      invocations.add(invocation);
      return method.apply(this, parameters).finally(() => invocations.delete(invocation));
    };
    restoreCallbacks.push(() => (prototype[methodName] = method));
    return invocations;
  }

  // The burst limiter has the system clock. On `clock`, its delays end at a step that the seed selects.
  const { requestSlot } = BurstLimiter.prototype;
  BurstLimiter.prototype.requestSlot = function (...parameters) {
    return requestSlot.apply(Object.assign(this, { clock }), parameters);
  };
  restoreCallbacks.push(() => Object.assign(BurstLimiter.prototype, { requestSlot }));

  const exchanges = trackMethod(Exchange, "run");
  const queued = trackMethod(AdmissionQueue, "wait");
  const admitted = trackMethod(DoorCall, "run");
  const forwarding = trackMethod(Forwarder, "forward");
  const settling = trackMethod(ProxiedCalls, "settle");

  return {
    /** The current admission of a caller, or undefined if the proxy has none open. */
    findAdmission: (callerIndex: number) =>
      [...admitted]
        .map(({ instance }) => instance.request)
        .find(({ response }) => response.req.headers["x-caller-index"] === String(callerIndex))?.admission,
    describe: () =>
      `${exchanges.size} requests, ${queued.size} queued, ${admitted.size} admitted, ${forwarding.size} forwarding, ${settling.size} settling`,
    getAdmittedCount: () => admitted.size,
    /** Whether the proxy agrees with both counts, and each of its requests waits for the provider or the clock. */
    isIdle: (pendingCallerCount: number, openProviderCallCount: number) =>
      [...exchanges].filter(({ instance }) => !instance.response.destroyed).length === pendingCallerCount &&
      exchanges.size === queued.size + admitted.size &&
      forwarding.size === openProviderCallCount &&
      settling.size === 0,
    restore: () => restoreCallbacks.forEach((restore) => restore()),
  };
}
