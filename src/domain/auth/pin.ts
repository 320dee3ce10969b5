import { randomBytes, scrypt, type ScryptOptions, timingSafeEqual } from "node:crypto";
import { promisify } from "node:util";
import pLimit from "p-limit";
import { z } from "zod";
import type { Store } from "../../db/store";
import { StoredValue } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS, MINUTE_MS } from "../../lib/clock";
import { parseInput, PurserError } from "../../lib/errors";
import { formatActorPhrase } from "../alerts/templates/operator-terms";
import type { CapsLog } from "../spend/caps-log";
import type { Freezes } from "../spend/freezes";
import { deleteAllPinAttempts, getPinAttempts, savePinAttempts } from "./pin-attempt-repository";

export interface PinDependencies {
  store: Store;
  clock: Clock;
  capsLog: CapsLog;
  freezes: Freezes;
}

interface PinHash {
  salt: string;
  hash: string;
  /** scrypt's N. A hash of format 1 has none, and is replaced when its PIN is next entered. */
  cost?: number;
}

const PIN_RULE = "must be 6 to 12 digits";
export const pinSchema = z.string({ message: `${PIN_RULE}, as a string` }).regex(/^\d{6,12}$/, PIN_RULE);

const FAILURES_PER_LOCKOUT = 5;
const INITIAL_LOCKOUT_MS = 15 * MINUTE_MS;
const MAX_LOCKOUT_MS = DAY_MS;

// This cost takes just over 32 MiB. glibc returns a block of that size to the system, but keeps a smaller one for good.
const SCRYPT_COST = 2 ** 15;
const FORMAT_1_SCRYPT_COST = 2 ** 14;
const MAX_SCRYPT_BYTES = 64 * 1024 * 1024;

const deriveKey = (pin: string, salt: string, cost = FORMAT_1_SCRYPT_COST): Promise<Buffer> =>
  promisify<string, string, number, ScryptOptions, Buffer>(scrypt)(pin, salt, 32, { cost, maxmem: MAX_SCRYPT_BYTES });

async function hashPin(pin: string, salt = randomBytes(16).toString("base64")): Promise<PinHash> {
  parseInput(z.object({ pin: pinSchema }), { pin });
  return { salt, hash: (await deriveKey(pin, salt, SCRYPT_COST)).toString("base64"), cost: SCRYPT_COST };
}

function createWrongPinError(failureCount: number): PurserError {
  const triesLeft = (FAILURES_PER_LOCKOUT - (failureCount % FAILURES_PER_LOCKOUT)) % FAILURES_PER_LOCKOUT;
  const consequence =
    triesLeft > 0
      ? `${triesLeft} more wrong ${triesLeft === 1 ? "attempt locks" : "attempts lock"} it.`
      : "It is now locked.";
  return new PurserError("wrong_pin", `Wrong PIN. ${consequence}`, { triesLeft });
}

/**
 * The operator's PIN. Failures are counted per `source` (`http`, `cli`, `dashboard` or `telegram:ID`), so a program
 * that guesses over HTTP cannot lock the operator out of the chat.
 */
export class Pin {
  private readonly storedHash: StoredValue<PinHash>;
  private readonly mutexesBySource = new Map<string, pLimit.Limit>();

  constructor(private readonly dependencies: PinDependencies) {
    this.storedHash = new StoredValue(dependencies.store, "pin");
  }

  get isSet(): boolean {
    return this.storedHash.get() !== undefined;
  }

  /** Rejects unless `pin` is correct. Attempts from one `source` run serially, so a burst cannot bypass the lockout. */
  verify(pin: string, source: string): Promise<void> {
    const runExclusively = this.mutexesBySource.get(source) ?? pLimit(1);
    this.mutexesBySource.set(source, runExclusively);
    return runExclusively(() => this.checkAttempt(pin, source));
  }

  /** Sets the first PIN, or changes the PIN after verifying `oldPin`. */
  async set(newPin: string, oldPin: string | undefined, source: string): Promise<void> {
    const { store, capsLog } = this.dependencies;
    const newHash = await hashPin(newPin);
    const oldHash = await this.readHash();
    if (oldHash) await this.verify(oldPin ?? "", source);
    await store.writeWithoutLease((transaction) => {
      if (this.storedHash.get()?.salt !== oldHash?.salt)
        throw new PurserError("conflict", "Another request changed the PIN while this one was in progress.");
      this.storedHash.set(transaction, newHash);
      if (oldHash) capsLog.recordAndRaise(transaction, source, { kind: "pin-change", fields: { actor: source } });
      else capsLog.record(transaction, source, "pin-set", `First PIN set ${formatActorPhrase(source)}.`);
    });
  }

  /** Replaces a forgotten PIN. It freezes `all` and raises an alert, so that a reset cannot release money unnoticed. */
  async reset(newPin: string, source: string): Promise<void> {
    const { store, capsLog, freezes } = this.dependencies;
    const newHash = await hashPin(newPin);
    await store.writeWithoutLease((transaction) => {
      this.storedHash.set(transaction, newHash);
      deleteAllPinAttempts(transaction);
      freezes.set(transaction, { scope: "all", actor: source, reason: "the PIN was replaced without the old one" });
      capsLog.recordAndRaise(transaction, source, { kind: "pin-reset", fields: { actor: source } });
    });
  }

  private async readHash(): Promise<PinHash | undefined> {
    await this.dependencies.store.synchronize();
    return this.storedHash.get();
  }

  private async checkAttempt(pin: string, source: string): Promise<void> {
    const expected = await this.readHash();
    if (!expected) throw new PurserError("pin_not_set", "No PIN is set yet. Run: purser pin set");
    this.assertNotLocked(source);
    const isCorrect = timingSafeEqual(
      await deriveKey(pin, expected.salt, expected.cost),
      Buffer.from(expected.hash, "base64"),
    );
    // It keeps the salt, which shows `set` that the PIN is unchanged.
    const upgradedHash = isCorrect && expected.cost === undefined ? await hashPin(pin, expected.salt) : undefined;

    // Either result is committed before it is revealed, so a full disk does not allow uncounted attempts.
    const failureCount = await this.dependencies.store.writeWithoutLease((transaction) => {
      if (upgradedHash && this.storedHash.get()?.salt === expected.salt) this.storedHash.set(transaction, upgradedHash);
      return this.recordAttempt(transaction, source, isCorrect);
    });
    if (!isCorrect) throw createWrongPinError(failureCount);
  }

  private assertNotLocked(source: string): void {
    const { store, clock } = this.dependencies;
    const retryAfterMs = getPinAttempts(store, source).lockedUntil - clock.now();
    if (retryAfterMs <= 0) return;
    const message = `Too many wrong PINs from ${source}. Try again in ${Math.ceil(retryAfterMs / MINUTE_MS)} min.`;
    throw new PurserError("pin_locked", message, { retryAfterMs });
  }

  /** Returns the consecutive failure count of `source`, including this attempt. */
  private recordAttempt(transaction: Transaction, source: string, isCorrect: boolean): number {
    const { clock, capsLog } = this.dependencies;
    // Another process may have locked `source` while the key was being derived.
    this.assertNotLocked(source);
    const failureCount = isCorrect ? 0 : getPinAttempts(transaction, source).failureCount + 1;
    const startsLockout = !isCorrect && failureCount % FAILURES_PER_LOCKOUT === 0;
    const lockoutMs = Math.min(INITIAL_LOCKOUT_MS * 2 ** (failureCount / FAILURES_PER_LOCKOUT - 1), MAX_LOCKOUT_MS);
    savePinAttempts(transaction, source, { failureCount, lockedUntil: startsLockout ? clock.now() + lockoutMs : 0 });
    if (startsLockout) {
      const fields = { actor: source, failureCount, lockoutMs };
      capsLog.recordAndRaise(transaction, source, { kind: "pin-locked", fields });
    }
    return failureCount;
  }
}
