import { randomBytes } from "node:crypto";
import pLimit from "p-limit";
import type { PlanInput, RenderedPlan } from "../../src/contracts/plans";
import type { Plans } from "../../src/domain/plans/plans";
import type { BudgetWindows } from "../../src/domain/spend/budget-windows";
import type { Cancel, Clock } from "../../src/lib/clock";
import { hasErrorCode, PurserError } from "../../src/lib/errors";
import type { Health } from "../../src/lib/health";
import { formatInlineList, splitText } from "../../src/lib/text";
import { formatTime } from "../../src/lib/time-zone";
import { type CommandSender, getActorName } from "../telegram/command-sender";
import { explainError } from "../telegram/formatting";
import { type InlineKeyboard, MAX_MESSAGE_LENGTH, type Messenger } from "../telegram/messenger";

const CALLBACK_DATA_PREFIX = "pin:";
const KEY_ROWS = [["1", "2", "3"], ["4", "5", "6"], ["7", "8", "9"], ["⌫", "0", "OK"], ["Cancel"]];
const FULL_PLAN_KEY = "List every price";
const PIN_LENGTH = { min: 6, max: 12 };
// At a group's rate limit, a longer plan would leave too little time to read it before it expires.
const MAX_PLAN_MESSAGES = 60;
const MAX_OPEN_KEYPADS = 50;
const MAX_PRESSES_PER_KEYPAD = 500;

interface Keypad {
  id: string;
  owner: CommandSender;
  plan: RenderedPlan;
  /** The last part of the plan's text, which shares a message with the keypad. */
  messageText: string;
  /** Resolves with the id of the keypad's message, or with undefined if any part of the plan was not sent. */
  messageId?: Promise<number | undefined>;
  digits: string;
  isFullPlanSent?: boolean;
  handledQueryIds: Set<string>;
  /** Serializes edits, so that an earlier outcome never overwrites a later one. */
  enqueueEdit: pLimit.Limit;
  /** Serializes OK and Cancel, so that a plan is committed or cancelled at most once. */
  enqueueSubmit: pLimit.Limit;
  cancelExpiryTimer: Cancel;
}

const buildKeyboard = ({ id, plan }: Keypad): InlineKeyboard =>
  [...KEY_ROWS, ...(plan.summaryText === undefined ? [] : [[FULL_PLAN_KEY]])].map((row) =>
    row.map((key) => ({ text: key, callback_data: `${CALLBACK_DATA_PREFIX}${id}:${key}` })),
  );

export const isKeypadData = (callbackData: string): boolean => callbackData.startsWith(CALLBACK_DATA_PREFIX);

export interface PinKeypadsDependencies {
  clock: Clock;
  health: Health;
  windows: BudgetWindows;
  plans: Plans;
  messenger: Messenger;
}

/** Shows a plan with an inline keypad, and commits it with the entered PIN. The digits are kept only in memory. */
export class PinKeypads {
  private readonly keypadsById = new Map<string, Keypad>();
  /** Includes keypads whose plan is still being rendered. */
  private readonly keypadIdsBySourceKey = new Map<string, string>();

  constructor(private readonly dependencies: PinKeypadsDependencies) {}

  hasKeypadForUser(userId: number): boolean {
    return [...this.keypadsById.values()].some(({ owner }) => owner.userId === userId);
  }

  hasKeypadForSource(sourceKey: string): boolean {
    return this.keypadIdsBySourceKey.has(sourceKey);
  }

  /**
   * Renders the plan and sends its text or summary, followed by a keypad. Rejects if `request` is invalid. `sourceKey`
   * identifies the user and button that requested the plan; each `sourceKey` has at most one open keypad.
   */
  async openKeypad(request: PlanInput, sender: CommandSender, sourceKey?: string): Promise<void> {
    if (sourceKey && this.hasKeypadForSource(sourceKey)) return;
    const keypadId = randomBytes(9).toString("base64url");
    if (sourceKey) this.keypadIdsBySourceKey.set(sourceKey, keypadId);
    try {
      await this.sendPlan(keypadId, await this.dependencies.plans.render(request, getActorName(sender)), sender);
    } catch (error) {
      this.removeKeypad(keypadId);
      throw error;
    }
  }

  async handleKeyPress(callbackData: string, queryId: string, userId: number): Promise<void> {
    const { messenger } = this.dependencies;
    const [keypadId = "", key = ""] = callbackData.slice(CALLBACK_DATA_PREFIX.length).split(":");
    const keypad = this.keypadsById.get(keypadId);
    if (!keypad) return messenger.showToast(queryId, "This keypad is closed. Send the command again for a new one.");
    if (keypad.owner.userId !== userId)
      return messenger.showToast(queryId, "Only the operator who opened this keypad can use it.");
    if (keypad.handledQueryIds.has(queryId)) return;
    if (keypad.handledQueryIds.add(queryId).size > MAX_PRESSES_PER_KEYPAD)
      return this.closeKeypad(keypad, "Too many presses. Nothing was changed.");

    if (key === FULL_PLAN_KEY) return this.sendFullPlan(keypad, queryId);
    if (key === "OK" || key === "Cancel") {
      const pin = keypad.digits;
      keypad.digits = "";
      return keypad.enqueueSubmit(async () => {
        if (!this.keypadsById.has(keypadId)) return messenger.showToast(queryId);
        if (key === "OK") return this.commitPlan(keypad, pin, queryId);
        await Promise.all([this.closeKeypad(keypad, "Cancelled. Nothing was changed."), messenger.showToast(queryId)]);
      });
    }

    // One digit beyond the maximum is kept, so that an overlong entry is rejected instead of truncated.
    if (/^\d$/.test(key)) keypad.digits = (keypad.digits + key).slice(0, PIN_LENGTH.max + 1);
    else keypad.digits = keypad.digits.slice(0, -1);
    // A group allows only about 20 edits per minute, so progress is shown in a toast.
    await messenger.showToast(queryId, "●".repeat(keypad.digits.length) || "Empty");
  }

  /** Call at shutdown. Keypad state does not survive a restart, so the buttons are removed from the chat. */
  async closeAllKeypads(): Promise<void> {
    const outcome = "Purser was stopped or restarted. Nothing was changed; send the command again.";
    await Promise.all([...this.keypadsById.values()].map((keypad) => this.closeKeypad(keypad, outcome)));
  }

  private async sendPlan(keypadId: string, plan: RenderedPlan, owner: CommandSender): Promise<void> {
    const { clock, windows, messenger } = this.dependencies;
    const texts = splitText(`📝 ${plan.summaryText ?? plan.renderedText}`, MAX_MESSAGE_LENGTH);
    if (texts.length > MAX_PLAN_MESSAGES) {
      const message = `That plan would take ${texts.length} messages, and the limit is ${MAX_PLAN_MESSAGES}. Make it with the purser command, or one door at a time.`;
      throw new PurserError("too_large", message);
    }

    const expireKeypad = (): void => void this.closeKeypad(keypad, "⌛ This plan has expired. Nothing was changed.");
    const keypad: Keypad = {
      id: keypadId,
      owner,
      plan,
      messageText: texts.pop()!,
      digits: "",
      handledQueryIds: new Set(),
      enqueueEdit: pLimit(1),
      enqueueSubmit: pLimit(1),
      cancelExpiryTimer: clock.setTimer(plan.expiresAt - clock.now(), expireKeypad),
    };
    this.keypadsById.set(keypadId, keypad);
    if (this.keypadsById.size > MAX_OPEN_KEYPADS) this.removeKeypad([...this.keypadsById.keys()][0]!);

    const prompt = `To commit this, enter your PIN and press OK by ${formatTime(plan.expiresAt, windows.timeZone)}.`;
    const keypadMessage = { text: `${keypad.messageText}\n\n${prompt}`, keyboard: buildKeyboard(keypad) };
    keypad.messageId = messenger.sendReply(owner.address, [...texts.map((text) => ({ text })), keypadMessage]);
    if ((await keypad.messageId) === undefined) {
      const message = "The plan could not be sent in full, so it cannot be committed. Try again.";
      throw new PurserError("upstream_failed", message);
    }
  }

  private async sendFullPlan(keypad: Keypad, queryId: string): Promise<void> {
    const { messenger } = this.dependencies;
    const parts = splitText(keypad.plan.renderedText, MAX_MESSAGE_LENGTH).map((text) => ({ text }));
    if (parts.length > MAX_PLAN_MESSAGES)
      return messenger.showToast(
        queryId,
        `That would take ${parts.length} messages. Use the purser command with --full.`,
      );
    if (keypad.isFullPlanSent) return messenger.showToast(queryId, "The list is below.");
    keypad.isFullPlanSent = true;
    const [messageId] = await Promise.all([
      messenger.sendReply(keypad.owner.address, parts),
      messenger.showToast(queryId),
    ]);
    keypad.isFullPlanSent = messageId !== undefined;
  }

  private async commitPlan(keypad: Keypad, pin: string, queryId: string): Promise<void> {
    const { health, plans, messenger } = this.dependencies;
    if (pin.length < PIN_LENGTH.min || pin.length > PIN_LENGTH.max)
      return messenger.showToast(
        queryId,
        `Enter the PIN's ${PIN_LENGTH.min} to ${PIN_LENGTH.max} digits, then press OK.`,
      );

    let outcome: string;
    try {
      const { stillFrozen } = await plans.commit({ ...keypad.plan, pin }, getActorName(keypad.owner));
      outcome = `✅ Done.${stillFrozen.length > 0 ? ` Still frozen: ${formatInlineList(stillFrozen, 3)}.` : ""}`;
    } catch (error) {
      outcome = `❌ ${explainError(error, health)}`;
      if (hasErrorCode(error, "wrong_pin") && error.details.triesLeft !== 0) {
        // Not awaited, so that a slow Telegram request cannot delay the next attempt.
        void messenger.showToast(queryId, outcome, { isModal: true });
        void this.showOutcome(keypad, `${outcome} Enter it again.`, buildKeyboard(keypad));
        return;
      }
    }
    await Promise.all([this.closeKeypad(keypad, outcome), messenger.showToast(queryId, outcome)]);
  }

  private closeKeypad(keypad: Keypad, outcome: string): Promise<void> {
    this.removeKeypad(keypad.id);
    return this.showOutcome(keypad, outcome);
  }

  private showOutcome(keypad: Keypad, outcome: string, keyboard?: InlineKeyboard): Promise<void> {
    return keypad.enqueueEdit(async () => {
      const message = { messageId: await keypad.messageId, text: keypad.messageText, keyboard };
      await this.dependencies.messenger.appendOutcome(keypad.owner.address, message, outcome);
    });
  }

  private removeKeypad(keypadId: string): void {
    this.keypadsById.get(keypadId)?.cancelExpiryTimer();
    this.keypadsById.delete(keypadId);
    for (const [sourceKey, id] of this.keypadIdsBySourceKey)
      if (id === keypadId) this.keypadIdsBySourceKey.delete(sourceKey);
  }
}
