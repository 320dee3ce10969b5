import type { Store } from "../../db/store";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import { type Agent, findTokenRowByHash, saveLastUse } from "./agent-repository";

export interface TokenActivityDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

const WRITE_INTERVAL_MS = MINUTE_MS;

const isRecent = (timestamp: number | null | undefined, now: number): boolean =>
  typeof timestamp === "number" && Math.abs(now - timestamp) < WRITE_INTERVAL_MS;

/** Records when each agent's token was last used, and alerts when one that is no longer valid is used. */
export class TokenActivity {
  // By token id. They limit the writes while one is queued, and while writes fail.
  private readonly useWriteTimes = new Map<number, number>();
  private readonly rejectionWriteTimes = new Map<number, number>();

  constructor(private readonly dependencies: TokenActivityDependencies) {}

  /** Writes at most once a minute for each token, and no request waits for that write. */
  recordUse({ tokenId, lastUsedAt }: Agent, now: number): void {
    if (isRecent(lastUsedAt, now) || isRecent(this.useWriteTimes.get(tokenId), now)) return;
    this.useWriteTimes.set(tokenId, now);
    void this.dependencies.store.tryWrite((transaction) => saveLastUse(transaction, tokenId, now));
  }

  /** Raises one alert for each revoked or replaced token. An unknown token causes no write. */
  recordRejection(tokenHash: string): void {
    const { store, clock, outbox, alertDeduplicator } = this.dependencies;
    const row = findTokenRowByHash(store, tokenHash);
    if (!row) return;
    const key = `revoked-token-used ${row.tokenId}`;
    if (alertDeduplicator.isClaimed(key) || isRecent(this.rejectionWriteTimes.get(row.tokenId), clock.now())) return;
    this.rejectionWriteTimes.set(row.tokenId, clock.now());
    const fields = { agent: row.name, wasRotated: row.revokedAt === null };
    void store.tryWrite((transaction) => {
      if (alertDeduplicator.claim(transaction, key)) outbox.raise(transaction, { kind: "revoked-token-used", fields });
    });
  }
}
