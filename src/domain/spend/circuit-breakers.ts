import type { Transaction } from "../../db/transaction";
import { type Clock, HOUR_MS, SECOND_MS } from "../../lib/clock";
import { createRefusal, type Refusal } from "./refusal";

/** How a call affects its door's circuit breaker. */
export type BreakerOutcome = "succeeded" | "billable-failure" | "inconclusive";

interface BreakerState {
  failureCount: number;
  backoffMs: number;
  /** On the monotonic clock. */
  nextProbeAt: number;
  probeCallId?: number;
  nextFreeCheckAt: number;
  hasFailedFreeCheck: boolean;
  hasSkippedBackoff: boolean;
}

export const FAILURE_THRESHOLD = 3;
// Each failed probe is booked at its hold. These allow one in the first minute, and four in the first hour.
const INITIAL_BACKOFF_MS = 30 * SECOND_MS;
const BACKOFF_FACTOR = 4;
const MAX_BACKOFF_MS = HOUR_MS;
const FREE_CHECK_INTERVAL_MS = 10 * SECOND_MS;

/** Stops calls to a door whose failures may be billed, so that a provider's fault cannot use up a cap. */
export class CircuitBreakers {
  /** Only doors whose last conclusive call failed have a state. */
  private readonly states = new Map<string, BreakerState>();

  constructor(private readonly clock: Clock) {}

  isOpen(door: string): boolean {
    return this.findOpenState(door) !== undefined;
  }

  /** Whether the breaker opened after this call was admitted. */
  blocksCall(door: string, callId: number): boolean {
    const state = this.findOpenState(door);
    return state !== undefined && state.probeCallId !== callId;
  }

  /** Returns a refusal unless the breaker is closed, or a probe is due. */
  checkDoor(door: string): Refusal | undefined {
    const state = this.findOpenState(door);
    if (!state) return undefined;
    const remainingMs = state.nextProbeAt - this.clock.monotonicNow();
    if (remainingMs <= 0 && state.probeCallId === undefined) return undefined;
    const message = `Door ${door} failed ${state.failureCount} calls in a row that may have been billed, so calls to it are paused. This call cost nothing.`;
    return { ...createRefusal("door-unavailable", message, true), retryAfterMs: Math.max(SECOND_MS, remainingMs) };
  }

  /** A call that is admitted while the breaker is open is its probe. */
  recordAdmission(transaction: Transaction, door: string, callId: number): void {
    const state = this.findOpenState(door);
    if (!state) return;
    state.probeCallId = callId;
    transaction.onRollback(() => (state.probeCallId = undefined));
  }

  recordOutcome(door: string, callId: number, outcome: BreakerOutcome): void {
    if (outcome === "succeeded") return void this.states.delete(door);
    const state = this.states.get(door) ?? this.createState();
    const wasProbe = state.probeCallId === callId;
    if (wasProbe) state.probeCallId = undefined;
    if (outcome === "inconclusive") return;

    this.states.set(door, state);
    if (++state.failureCount !== FAILURE_THRESHOLD && !wasProbe) return;
    if (wasProbe) state.backoffMs = Math.min(state.backoffMs * BACKOFF_FACTOR, MAX_BACKOFF_MS);
    state.nextProbeAt = this.clock.monotonicNow() + state.backoffMs;
  }

  /** Returns true at most once per interval while the breaker is open. The caller then calls `recordFreeCheck`. */
  claimFreeCheck(door: string): boolean {
    const state = this.findOpenState(door);
    const now = this.clock.monotonicNow();
    if (!state || state.hasSkippedBackoff || now < state.nextFreeCheckAt) return false;
    state.nextFreeCheckAt = now + FREE_CHECK_INTERVAL_MS;
    return true;
  }

  /** A free request that succeeds after one that failed suggests that an outage has ended, so a probe is due at once. */
  recordFreeCheck(door: string, hasResponded: boolean): void {
    const state = this.findOpenState(door);
    if (!state) return;
    if (!hasResponded) state.hasFailedFreeCheck = true;
    else if (state.hasFailedFreeCheck) Object.assign(state, { nextProbeAt: -Infinity, hasSkippedBackoff: true });
  }

  private findOpenState(door: string): BreakerState | undefined {
    const state = this.states.get(door);
    return state && state.failureCount >= FAILURE_THRESHOLD ? state : undefined;
  }

  private createState(): BreakerState {
    return {
      failureCount: 0,
      backoffMs: INITIAL_BACKOFF_MS,
      nextProbeAt: 0,
      nextFreeCheckAt: -Infinity,
      hasFailedFreeCheck: false,
      hasSkippedBackoff: false,
    };
  }
}
