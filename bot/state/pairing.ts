import type { Store, WriteOperation } from "../../src/db/store";
import type { CapsLog } from "../../src/domain/spend/caps-log";
import { type Clock, MINUTE_MS } from "../../src/lib/clock";
import { generateSecret, hashSecret } from "../../src/lib/secrets";
import { type CommandSender, getActorName } from "../telegram/command-sender";
import { readChatValue, writeChatValue } from "./chat-state-repository";

const PAIRING_CODE_TTL_MS = 10 * MINUTE_MS;

export interface PairingDependencies {
  store: Store;
  clock: Clock;
  capsLog: CapsLog;
}

/** The single-use code that makes its sender the bot's operator. Only the code's hash is stored. */
export class Pairing {
  constructor(private readonly dependencies: PairingDependencies) {}

  get hasActiveCode(): boolean {
    return this.findActiveCodeHash() !== undefined;
  }

  isValidCode(code: string): boolean {
    return this.findActiveCodeHash() === hashSecret(code);
  }

  /** Invalidates any earlier code. */
  createCode(): Promise<{ code: string; expiresAt: number }> {
    const { store, clock } = this.dependencies;
    return store.write((transaction) => {
      const code = generateSecret("");
      const expiresAt = clock.now() + PAIRING_CODE_TTL_MS;
      writeChatValue(transaction, "pairingCode", { hash: hashSecret(code), expiresAt });
      return { code, expiresAt };
    });
  }

  /**
   * Consumes `code`, and replaces the paired user and chat with the sender's. `markHandled` commits in the same
   * transaction. Resolves with false, and writes nothing, if `code` is no longer valid.
   */
  redeemCode(code: string, sender: CommandSender, markHandled: WriteOperation<void>): Promise<boolean> {
    const { store, capsLog } = this.dependencies;
    const { userId, address } = sender;
    return store.write((transaction) => {
      if (!this.isValidCode(code)) return false;
      markHandled(transaction);
      writeChatValue(transaction, "pairingCode", undefined);
      writeChatValue(transaction, "pairedUserId", userId);
      writeChatValue(transaction, "pairedChatId", address.chatId);
      const logText = `Telegram user ${userId} was paired, in chat ${address.chatId}.`;
      capsLog.record(transaction, getActorName(sender), "pair", logText);
      return true;
    });
  }

  private findActiveCodeHash(): string | undefined {
    const { store, clock } = this.dependencies;
    const storedCode = readChatValue(store, "pairingCode");
    return storedCode && clock.now() < storedCode.expiresAt ? storedCode.hash : undefined;
  }
}
