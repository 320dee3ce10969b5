// An address is the key that an incoming reply or callback must match to resume a wait. It is stored in `flows.address`.
import type { BridgedReply, Flow, Wait } from "../../contracts/flows/flow";
import {
  isTelegramChannel,
  parseTelegramThread,
  parseTelegramUser,
  TELEGRAM,
} from "../../contracts/flows/telegram-address";
import { hashSecret } from "../../lib/secrets";
import { getWildcardScope, isTagScope, isTokenScope, type Scope } from "../spend/scope";

/** The channel, thread and sender of a message. */
export type ReplySource = Omit<BridgedReply, "text">;

export function getReplyAddress({ channel, threadId, peer }: ReplySource): string {
  return JSON.stringify(
    isTelegramChannel(channel)
      ? [TELEGRAM, parseTelegramThread(threadId), parseTelegramUser(peer)]
      : [channel.trim().toLowerCase(), String(threadId), String(peer)],
  );
}

/** Hashed, so that the duration of a comparison reveals nothing about `correlationId`. */
export const getCallbackAddress = (correlationId: string): string => hashSecret(correlationId);

/** Returns null for a wait that neither a reply nor a callback resumes. */
export function getWaitAddress(wait: Wait | null): string | null {
  if (wait?.kind === "reply") return getReplyAddress(wait);
  return wait && "correlationId" in wait ? getCallbackAddress(wait.correlationId) : null;
}

/**
 * The values of a tag share an address, because the cap of `tag:KEY=*` applies to each of them. Child tokens share one,
 * because the operation that creates a token generates another id each time that it is rerun after a load.
 */
export function getBudgetAddress(scope: Scope): string {
  if (isTokenScope(scope)) return "budget token";
  return `budget ${isTagScope(scope) ? getWildcardScope(scope) : scope}`;
}

/** A flow that is parked at another scope's cap has that scope's address, by which a top-up finds it. */
export function getFlowAddress({ waitJson, budgetRequest }: Flow): string | null {
  return budgetRequest?.scope === undefined ? getWaitAddress(waitJson) : getBudgetAddress(budgetRequest.scope as Scope);
}
