import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS } from "../../lib/clock";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Scope } from "./scope";

type Claim = [scope: Scope, windowSerial: number, claimedAt: number];

const MAX_CLAIMS_PER_DAY = 10;
const MAX_STORED_CLAIMS = 50;

/**
 * Records which values of a wildcard cap have raised an alert. A cap can have any number of values, so the latest
 * claims share one deduplication `key`, and their rate is limited.
 */
export class WildcardAlertClaims {
  constructor(
    private readonly alertDeduplicator: AlertDeduplicator,
    private readonly clock: Clock,
  ) {}

  listScopes(key: string, windowSerial: number): Scope[] {
    return this.readClaims(key).flatMap(([scope, serial]) => (serial === windowSerial ? [scope] : []));
  }

  /** Returns whether `scope` may raise the alert. */
  claim(transaction: Transaction, key: string, scope: Scope, windowSerial: number): boolean {
    const claims = this.readClaims(key);
    const now = this.clock.now();
    const isLimited = (claims.at(-MAX_CLAIMS_PER_DAY)?.[2] ?? -Infinity) > now - DAY_MS;
    if (isLimited || claims.some((claim) => claim[0] === scope && claim[1] === windowSerial)) return false;
    this.writeClaims(transaction, key, [...claims, [scope, windowSerial, now]]);
    return true;
  }

  reset(transaction: Transaction, key: string, scope: Scope): void {
    const claims = this.readClaims(key);
    const otherClaims = claims.filter((claim) => claim[0] !== scope);
    if (otherClaims.length < claims.length) this.writeClaims(transaction, key, otherClaims);
  }

  private readClaims(key: string): Claim[] {
    return JSON.parse(this.alertDeduplicator.getState(key) ?? "[]") as Claim[];
  }

  private writeClaims(transaction: Transaction, key: string, claims: Claim[]): void {
    this.alertDeduplicator.claim(transaction, key, JSON.stringify(claims.slice(-MAX_STORED_CLAIMS)));
  }
}
