import type { ServerResponse } from "node:http";
import { calculateCostNanos } from "../domain/pricing/cost";
import type { Prices } from "../domain/pricing/prices";
import type { RequestCostProfile } from "../domain/pricing/request-cost-profile";
import type { Admission } from "../domain/spend/admission-controller";
import { getReserveId } from "../domain/spend/calls";
import type { BreakerOutcome, CircuitBreakers } from "../domain/spend/circuit-breakers";
import type { DoorHealth } from "../domain/spend/door-health";
import { type Ledger, NO_COST } from "../domain/spend/ledger";
import type { ProxiedCalls, ProxiedOutcome } from "../domain/spend/proxied-calls";
import type { ProxiedLink } from "../domain/spend/reservation";
import type { StoredItems } from "../domain/spend/stored-items";
import { type Cancel, type Clock, SECOND_MS } from "../lib/clock";
import type { JsonEdits } from "../lib/json/json-edits";
import { toUsd } from "../lib/money";
import type { Endpoint } from "../providers/endpoints/endpoint";
import type { UsageMeter } from "../providers/endpoints/usage-meter";
import type { Provider } from "../providers/registry";
import type { BurstLimiter } from "./burst-limiter";
import { buildPaidOutcome, listStoredItems } from "./call-outcome";
import type { Forwarder } from "./forwarder";
import type { RelayResult } from "./relay";
import { estimateTokens, exceedsTokenLimit } from "./usage-estimate";

export interface DoorCallDependencies {
  clock: Clock;
  prices: Prices;
  ledger: Ledger;
  proxiedCalls: ProxiedCalls;
  storedItems: StoredItems;
  circuitBreakers: CircuitBreakers;
  burstLimiter: BurstLimiter;
  doorHealth: DoorHealth;
  /** The agents whose last response was truncated by a lowered output limit. */
  truncatedAgents: Set<string>;
}

export interface AdmittedRequest {
  admission: Admission;
  link: ProxiedLink;
  provider: Provider;
  endpoint: Endpoint;
  profile: RequestCostProfile;
  forwarder: Forwarder;
  response: ServerResponse;
  isChain: boolean;
  canFailOver: boolean;
  isFrozen: () => boolean;
}

/** A short response that ends within this time after a disconnect is still booked exactly. */
const DISCONNECT_GRACE_MS = 5 * SECOND_MS;
const DISCONNECT_FAILURE = "was not read to the end, because the client disconnected";

const NOT_SENT: RelayResult = {
  httpStatus: undefined,
  isBillable: false,
  isKeyRejected: false,
  failure: DISCONNECT_FAILURE,
  wasCancelled: true,
  capturedResponse: undefined,
  durationMs: 0,
};

/** The result of a call that was not sent, because its door's circuit breaker opened after its admission. */
export const BLOCKED_BY_BREAKER: RelayResult = { ...NOT_SENT, failure: "is paused" };

/** One admitted call at one door, from sending it to booking it. */
export class DoorCall {
  private meter!: UsageMeter;
  /** The output tokens that the hold covers, including its extensions. */
  private heldOutputTokens: number;
  private isExtending = false;
  private isDisconnectGraceOver = false;
  private wasBillingStopped = false;
  private cancelDisconnectTimer?: Cancel;

  constructor(
    private readonly dependencies: DoorCallDependencies,
    private readonly request: AdmittedRequest,
  ) {
    this.heldOutputTokens = request.admission.call.maxOutputTokens;
  }

  /** Resolves after the call is booked. The call is also booked if sending it throws. */
  async run(): Promise<RelayResult> {
    const { proxiedCalls, storedItems, circuitBreakers, burstLimiter } = this.dependencies;
    const { admission, response, endpoint, profile, provider, link } = this.request;
    const { call, remainingNanos } = admission;
    let result = NOT_SENT;
    let stopTracking: (() => void) | undefined;
    response.on("close", this.handleDisconnect);
    try {
      this.meter = endpoint.createMeter({ profile, provider, modelId: link.modelId });
      stopTracking = storedItems.trackOpenCall({ agent: call.agent, storedIds: this.meter.storedIds });
      const delay =
        remainingNanos === undefined ? undefined : burstLimiter.requestSlot(call.door, call.holdNanos, remainingNanos);
      if (delay) await delay;
      if (circuitBreakers.blocksCall(call.door, call.id)) result = BLOCKED_BY_BREAKER;
      else if (!response.destroyed) result = await this.send();
    } finally {
      response.off("close", this.handleDisconnect);
      this.cancelDisconnectTimer?.();
      const settled = proxiedCalls.settle(admission, () => this.buildOutcome(result));
      this.recordResult(result);
      await settled;
      stopTracking?.();
    }
    return result;
  }

  private recordResult(result: RelayResult): void {
    const { circuitBreakers, burstLimiter, doorHealth } = this.dependencies;
    const { call } = this.request.admission;
    const failure = result.failure ?? (result.isBillable ? this.findContentFailure() : undefined);
    const outcome = this.getBreakerOutcome(result, failure);
    circuitBreakers.recordOutcome(call.door, call.id, outcome);
    burstLimiter.recordOutcome(call.door, outcome);
    if (!result.wasCancelled) doorHealth.recordResult(call.door, { ...result, failure });
  }

  /** Describes a response that has a success status, but no result. */
  private findContentFailure(): string | undefined {
    const { hasFailed, isComplete, hasFinalUsage, contentBytes, hasMediaOutput } = this.meter;
    if (hasFailed) return "reported an error in a response with a success status";
    return isComplete || hasFinalUsage || contentBytes > 0 || hasMediaOutput
      ? undefined
      : "sent a response with no readable result";
  }

  /** Only a cut response that is booked at its hold counts. An error that the provider reports neither counts nor resets the count. */
  private getBreakerOutcome(result: RelayResult, failure: string | undefined): BreakerOutcome {
    const { isBillable, wasCancelled } = result;
    const { admission, profile } = this.request;
    if (!isBillable || wasCancelled || this.meter.hasFailed) return "inconclusive";
    if (failure === undefined || this.meter.hasFinalUsage) return "succeeded";
    // A complete document that Purser cannot read may still be of use to the client.
    const wasCut = result.failure !== undefined || profile.isStream;
    return wasCut && !admission.door.free ? "billable-failure" : "inconclusive";
  }

  private send(): Promise<RelayResult> {
    const { admission, link, provider, endpoint, forwarder, isChain, canFailOver } = this.request;
    const { requestStreamUsage } = endpoint;
    return forwarder.forward({
      door: admission.door,
      modelId: isChain ? link.modelId : undefined,
      meter: this.meter,
      isFrozen: this.request.isFrozen,
      editBody: (edits) => this.editBody(edits),
      streamUsage:
        requestStreamUsage && !provider.streamsUsageUnasked
          ? { modelId: link.modelId, request: requestStreamUsage }
          : undefined,
      canFailOver,
      onProgress: () => {
        this.extendHoldIfExceeded();
        if (this.isDisconnectGraceOver) this.cancelIfBillingStops();
      },
    });
  }

  private editBody(edits: JsonEdits): string[] {
    const { admission, link, provider, endpoint } = this.request;
    const { call, proxiedHold: hold, remainingNanos } = admission;
    const headers = ["x-purser-reserve-id", getReserveId(call), "x-purser-door", call.door];
    if (!hold) return headers;
    const loweredLimit = hold.isOutputLimitLowered ? hold.estimate.outputLimit : undefined;
    const sentLimit = endpoint.applyOutputLimit?.(edits, loweredLimit, { provider, modelId: link.modelId });
    if (sentLimit !== undefined) headers.push("x-purser-output-limit", String(sentLimit));
    headers.push("x-purser-remaining-usd", String(toUsd(remainingNanos!)));
    return headers;
  }

  private readonly handleDisconnect = (): void => {
    const { admission, provider, profile, forwarder } = this.request;
    if (admission.door.free) return void forwarder.cancel(DISCONNECT_FAILURE);
    if (!profile.isStream || !provider.stopsBillingOnDisconnect) return;
    this.cancelDisconnectTimer = this.dependencies.clock.setTimer(DISCONNECT_GRACE_MS, () => {
      this.isDisconnectGraceOver = true;
      this.cancelIfBillingStops();
    });
  };

  /** A gateway names its upstream in the first event, which may arrive after the grace period. */
  private cancelIfBillingStops(): void {
    const { provider, forwarder } = this.request;
    this.wasBillingStopped = provider.stopsBillingOnDisconnect!(this.meter.upstreamName);
    if (this.wasBillingStopped) forwarder.cancel(DISCONNECT_FAILURE);
  }

  /** A server that ignores its output limit is cut off when the budget cannot cover what it is sending. */
  private extendHoldIfExceeded(): void {
    const { ledger, proxiedCalls } = this.dependencies;
    const { admission, profile, forwarder } = this.request;
    const { call, proxiedHold: hold } = admission;
    const { contentBytes } = this.meter;
    if (!hold || !profile.isStream || this.isExtending) return;
    const isExceeded =
      this.heldOutputTokens === call.maxOutputTokens
        ? exceedsTokenLimit(contentBytes, this.heldOutputTokens)
        : estimateTokens(contentBytes) > this.heldOutputTokens;
    if (!isExceeded) return;

    const addedTokens = Math.ceil(1.25 * estimateTokens(contentBytes)) - this.heldOutputTokens;
    const { outputUnit, multiplier } = hold.estimate;
    const addedNanos = calculateCostNanos(ledger.findRateCard(call)!, { [outputUnit]: addedTokens }, multiplier);
    this.isExtending = true;
    void proxiedCalls.extendHold(call, addedNanos).then((isExtended) => {
      if (!isExtended) return void forwarder.cancel("ignored the output limit, and was cut off at the cap");
      this.heldOutputTokens += addedTokens;
      this.isExtending = false;
      this.extendHoldIfExceeded();
    });
  }

  private buildOutcome(result: RelayResult): ProxiedOutcome {
    const { ledger, prices, truncatedAgents } = this.dependencies;
    const { admission, link, profile } = this.request;
    const { call, door, proxiedHold: hold } = admission;
    const { meter, wasBillingStopped } = this;
    const { httpStatus, durationMs } = result;
    if (!result.isBillable) return { settlement: NO_COST, response: { httpStatus, durationMs } };

    const outcome: ProxiedOutcome = hold
      ? buildPaidOutcome(
          { call, door, profile, traits: link.traits, rateCard: ledger.findRateCard(call)!, hold, meter },
          result,
          { wasBillingStopped, prices },
        )
      : { settlement: { ...NO_COST, usage: meter.usage } };
    if (outcome.truncatingLimit !== undefined) truncatedAgents.add(call.agent);
    outcome.response = { httpStatus, durationMs };
    outcome.tiers = hold && { requested: profile.tiers, served: meter.tiers };
    outcome.storedItems = listStoredItems(meter, call);
    return outcome;
  }
}
