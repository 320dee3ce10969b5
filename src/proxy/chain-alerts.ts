import type { ConditionAlerts } from "../domain/alerts/condition-alerts";
import type { Door } from "../domain/spend/doors";

/** A call through a chain that one of its doors has answered successfully. */
export interface ChainCall {
  chain: string;
  agent: string;
  firstDoor: string;
  door: Door;
  /** Increases with the time of admission. */
  callId: number;
  isFirstLink: boolean;
  /** Whether an earlier door failed this call, or is paused by its circuit breaker. */
  hasFailedOver: boolean;
}

/** Raises one alert when a chain's calls leave its first door, and one when they return. */
export class ChainAlerts {
  private readonly latestCallIdsByCondition = new Map<string, number>();

  constructor(private readonly conditionAlerts: ConditionAlerts) {}

  recordCall({ chain, agent, firstDoor, door, callId, isFirstLink, hasFailedOver }: ChainCall): void {
    // An outage affects every agent, but a cap may affect only one.
    const outageCondition = `chain ${chain}`;
    const refusalCondition = `chain ${chain} ${agent}`;
    if (isFirstLink) {
      for (const [condition, affectedAgent] of [
        [outageCondition, null],
        [refusalCondition, agent],
      ] as const)
        if (this.claimLatest(condition, callId))
          this.conditionAlerts.resolve(condition, {
            kind: "chain-recovered",
            fields: { chain, firstDoor, agent: affectedAgent },
          });
      return;
    }
    const condition = hasFailedOver ? outageCondition : refusalCondition;
    if (!(hasFailedOver || door.free) || !this.claimLatest(condition, callId)) return;
    const cause = hasFailedOver ? "failure" : "refusal";
    this.conditionAlerts.raise(condition, {
      kind: "chain-fallback",
      fields: { chain, firstDoor, agent, door: door.name, free: door.free, cause },
    });
  }

  /** Calls end out of order, and one that was admitted before a change of door shows nothing about the present. */
  private claimLatest(condition: string, callId: number): boolean {
    if (callId < (this.latestCallIdsByCondition.get(condition) ?? 0)) return false;
    this.latestCallIdsByCondition.set(condition, callId);
    return true;
  }
}
