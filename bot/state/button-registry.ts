import { createHash, randomUUID } from "node:crypto";
import type { PlanInput } from "../../src/contracts/plans";
import type { Store } from "../../src/db/store";
import type { Transaction } from "../../src/db/transaction";
import type { AlertAction } from "../../src/domain/alerts/alert";
import { formatUsd } from "../../src/lib/money";
import { truncate } from "../../src/lib/text";
import type { InlineKeyboard } from "../telegram/messenger";
import { findRecentValue, insertRecentKey } from "./recent-keys-repository";

/** The effect of pressing a button. Stored as JSON in `chat_buttons`. */
export type ButtonAction =
  | { kind: "freeze"; scope: string }
  | { kind: "plan"; request: PlanInput }
  | { kind: "review"; flowId: string; waitInstanceId: string; approve: boolean }
  | { kind: "retry"; flowId: string };

interface Button {
  label: string;
  /** Appended to `label` if the keyboard has buttons for several scopes. */
  scope?: string;
  /** Appended last. */
  detail?: string;
  action: ButtonAction;
}

const MAX_LABEL_LENGTH = 60;
// Two labels of this length fit in one row on a phone.
const MAX_TWO_COLUMN_LABEL_LENGTH = 16;
const BUTTON_KEY_LENGTH = 22;

function createButtons(action: AlertAction): Button[] {
  switch (action.kind) {
    case "freeze":
      return [{ label: "Freeze", scope: action.scope, action }];
    case "top-up": {
      const { scope, amountUsd } = action;
      const request = { action: "top-up", scope, amountUsd } as const;
      return [{ label: "Top up", scope, detail: formatUsd(amountUsd), action: { kind: "plan", request } }];
    }
    case "renew":
      return [{ label: "Renew", action: { kind: "plan", request: { action: "price-renew" } } }];
    case "plan":
      return [{ label: action.label, action: { kind: "plan", request: action.request as PlanInput } }];
    case "retry":
      return [{ label: "Retry", scope: action.flowId, action }];
    case "review":
      return [
        { label: "Approve", action: { ...action, approve: true } },
        { label: "Reject", action: { ...action, approve: false } },
      ];
  }
}

/** Merged alerts can suggest several amounts for one scope. */
const dropEarlierTopUps = (actions: readonly AlertAction[]): AlertAction[] =>
  actions.filter(
    (action, index) =>
      action.kind !== "top-up" ||
      !actions.slice(index + 1).some((later) => later.kind === "top-up" && later.scope === action.scope),
  );

function computeButtonKey(messageKey: string, action: ButtonAction): string {
  const hash = createHash("sha256").update(messageKey + JSON.stringify(action));
  return hash.digest("base64url").slice(0, BUTTON_KEY_LENGTH);
}

// It is longer than `BUTTON_KEY_LENGTH`, so `findAction` never returns a comment.
const getCommentKey = (userId: number, waitInstanceId: string): string => `review-comment ${userId} ${waitInstanceId}`;

function layOutKeyboard(buttonsByKey: Map<string, Button>): InlineKeyboard {
  const scopes = new Set([...buttonsByKey.values()].flatMap(({ scope }) => scope ?? []));
  const formatLabel = ({ label, scope, detail }: Button): string =>
    [label, scopes.size > 1 && scope, detail].filter(Boolean).join(" ");
  const buttons = [...buttonsByKey].map(([key, button]) => ({
    text: truncate(formatLabel(button), MAX_LABEL_LENGTH, button.detail?.length),
    callback_data: key,
  }));
  const columnCount = buttons.every(({ text }) => text.length <= MAX_TWO_COLUMN_LABEL_LENGTH) ? 2 : 1;
  return buttons.flatMap((_, index) => (index % columnCount === 0 ? [buttons.slice(index, index + columnCount)] : []));
}

/** `callback_data` is limited to 64 bytes, so it holds only a key, and the button's action is stored under that key. */
export class ButtonRegistry {
  constructor(private readonly store: Store) {}

  findAction(key: string): ButtonAction | undefined {
    const json = key.length === BUTTON_KEY_LENGTH ? findRecentValue(this.store, "chatButtons", key) : undefined;
    return json === undefined ? undefined : (JSON.parse(json) as ButtonAction);
  }

  /** Stores the comment that the user's next Approve or Reject of that review submits. It replaces an earlier one. */
  saveComment(transaction: Transaction, userId: number, waitInstanceId: string, comment: string): void {
    insertRecentKey(transaction, "chatButtons", getCommentKey(userId, waitInstanceId), JSON.stringify({ comment }));
  }

  findComment(userId: number, waitInstanceId: string): string | undefined {
    const json = findRecentValue(this.store, "chatButtons", getCommentKey(userId, waitInstanceId));
    return json && (JSON.parse(json) as { comment: string }).comment;
  }

  /**
   * Stores the buttons for `actions`. If the write fails, resolves with an empty keyboard, so the message is still
   * sent. Keys are derived from `messageKey`, so a retry with the same `messageKey` adds no rows.
   */
  async createKeyboard(
    actions: readonly AlertAction[] = [],
    messageKey: string = randomUUID(),
  ): Promise<InlineKeyboard> {
    const buttonsByKey = new Map(
      dropEarlierTopUps(actions)
        .flatMap(createButtons)
        .map((button) => [computeButtonKey(messageKey, button.action), button]),
    );
    if (buttonsByKey.size === 0) return [];
    const isStored = await this.store.tryWrite((transaction) => {
      for (const [key, { action }] of buttonsByKey)
        insertRecentKey(transaction, "chatButtons", key, JSON.stringify(action));
      return true;
    });
    return isStored ? layOutKeyboard(buttonsByKey) : [];
  }
}
