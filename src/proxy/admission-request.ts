import type { Settings } from "../config/settings";
import type { Tags } from "../contracts/tags";
import type { Caller } from "../domain/auth/agents";
import type { RequestCostProfile } from "../domain/pricing/request-cost-profile";
import type { Admission, AdmissionController } from "../domain/spend/admission-controller";
import { isRefusal, type Refusal } from "../domain/spend/refusal";
import type { OutputLimitPolicy, ProxiedLink } from "../domain/spend/reservation";
import { type Clock, SECOND_MS } from "../lib/clock";
import { type AdmissionQueue, createQueueEntry, type QueueEntry } from "./admission-queue";

export interface AdmissionRequestDependencies {
  clock: Clock;
  settings: Pick<Settings, "proxy">;
  admissionController: AdmissionController;
  admissionQueue: AdmissionQueue;
}

/** A proxied call that needs a hold. */
export interface PendingCall {
  agent: string;
  profile: RequestCostProfile;
  /** Token counts are stored in them. */
  links: readonly ProxiedLink[];
  isChain: boolean;
  flowId: string | undefined;
  stepName: string | undefined;
  tags: Tags | null;
  /** Whether a lowered output limit truncated this agent's previous response. */
  wasTruncated: boolean;
  /** Throws once the token has been revoked or the client has disconnected. */
  authenticate(): Caller;
  /** Whether a freeze applies to any of its doors. */
  isFrozen(): boolean;
  /** Resolves with the provider's upper bound on the input, if it gives one. */
  countTokens(link: ProxiedLink): Promise<number | undefined>;
}

const listRefusals = (refusal: Refusal): Refusal[] => refusal.refusals ?? [refusal];

const listCapRefusals = (refusal: Refusal): Refusal[] =>
  listRefusals(refusal).filter(({ reason }) => reason === "cap-exceeded");

/**
 * Retries the admission of one call until it has a hold or a final refusal. A hold that does not fit is reduced by the
 * provider's token count, and then by `clampOutput`. The call then waits for open holds to settle, or for a top-up.
 */
export class AdmissionRequest {
  /** Call it when the admitted call has settled. */
  onSettled?: () => void;
  private readonly entry: QueueEntry;
  private mayClamp = false;
  private holdWaitDeadline?: number;
  private topUpDeadline?: number;

  constructor(
    private readonly dependencies: AdmissionRequestDependencies,
    private readonly call: PendingCall,
  ) {
    this.entry = createQueueEntry(call.agent);
  }

  /** Ends a wait, so that the call notices that its client has disconnected. */
  readonly interrupt = (): void => this.dependencies.admissionQueue.wake(this.entry);

  async run(): Promise<Admission | Refusal> {
    const { admissionQueue } = this.dependencies;
    try {
      const result = await this.retryUntilFinal();
      if (!isRefusal(result)) this.onSettled = admissionQueue.recordOvertake(this.entry, result.call);
      return result;
    } finally {
      admissionQueue.remove(this.entry);
    }
  }

  private async retryUntilFinal(): Promise<Admission | Refusal> {
    const { admissionQueue, clock } = this.dependencies;
    for (;;) {
      const caller = this.call.authenticate();
      this.entry.isRetryDue = false;
      const result = await this.reserveHold(caller, { isTentative: true });
      if (!isRefusal(result)) return result;
      if (await this.reduceHold(result, caller)) continue;

      const blocking = listCapRefusals(result).find(({ retryable }) => retryable);
      // The first refusal at a cap alerts the operator, whose top-up the call may then wait for.
      const isFirstAtCap = !blocking && this.topUpDeadline === undefined;
      const deadline = blocking ? this.getHoldWaitDeadline() : this.getTopUpDeadline(result, caller);
      const isWaiting =
        deadline > clock.monotonicNow() &&
        admissionQueue.enqueue(this.entry, blocking?.blockedBy, blocking?.holdNanos ?? 0n);
      if (!isWaiting || isFirstAtCap) {
        const reportedResult = await this.reserveHold(this.call.authenticate(), { isTentative: false });
        if (!isWaiting || !isRefusal(reportedResult)) return reportedResult;
      }
      await admissionQueue.wait(this.entry, deadline);
    }
  }

  /** An attempt that is not tentative ignores other waiting calls, and its refusal is reported to the operator. */
  private reserveHold(caller: Caller, { isTentative }: { isTentative: boolean }): Promise<Admission | Refusal> {
    const { admissionController, admissionQueue } = this.dependencies;
    const { agent, profile, links, isChain, flowId, stepName, tags } = this.call;
    return admissionController.reserve({
      kind: "proxied",
      agent,
      tokenId: caller.tokenId,
      childToken: caller.childToken,
      links,
      isChain,
      flowId,
      stepName,
      tags,
      profile,
      outputLimitPolicy: this.getOutputLimitPolicy(caller),
      isTentative,
      reservedBudgets: isTentative ? admissionQueue.listReservedBudgets(this.entry) : [],
    });
  }

  private getOutputLimitPolicy({ keepOutputLimit, clampOutput }: Caller): OutputLimitPolicy {
    const lowering = this.call.wasTruncated ? "if-needed" : "default";
    const clamping = this.mayClamp ? "on" : "deferred";
    return { lowering: keepOutputLimit ? "never" : lowering, clamping: clampOutput ? clamping : "off" };
  }

  /** Resolves with whether the next attempt's hold may be smaller. */
  private async reduceHold(refusal: Refusal, caller: Caller): Promise<boolean> {
    const link = this.call.links[listRefusals(refusal).findIndex(({ needsTokenCount }) => needsTokenCount)];
    if (link) {
      link.countedTokens = (await this.call.countTokens(link)) ?? null;
      return true;
    }
    if (this.mayClamp || !caller.clampOutput || listCapRefusals(refusal).every(({ retryable }) => retryable))
      return false;
    return (this.mayClamp = true);
  }

  private getHoldWaitDeadline(): number {
    const { clock, settings } = this.dependencies;
    return (this.holdWaitDeadline ??= clock.monotonicNow() + settings.proxy.holdWaitMs);
  }

  private getTopUpDeadline(refusal: Refusal, { topUpWaitSeconds }: Caller): number {
    const { clock } = this.dependencies;
    if (listCapRefusals(refusal).length > 0)
      return (this.topUpDeadline ??= clock.monotonicNow() + topUpWaitSeconds * SECOND_MS);
    // A flow at its budget is parked by this call's own refusal, and the top-up that the call waits for resumes it.
    const isParked = refusal.reason === "flow-not-active" && !this.call.isFrozen();
    return isParked ? this.topUpDeadline ?? -Infinity : -Infinity;
  }
}
