import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import { MINUTE_MS } from "../../lib/clock";
import type { Booking, Call } from "./calls";

/** The values are part of the database format. */
export type SubtotalKind = "repeated" | "unbilled";

export type CallSubtotal = Omit<Tables["callSubtotals"], "startsAt" | "kind" | "agent" | "door" | "modelId">;

export const EMPTY_SUBTOTAL: Readonly<CallSubtotal> = {
  calls: 0,
  costNanos: 0n,
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteTokens: 0,
  outputTokens: 0,
};

const ONE_UNBILLED_CALL: CallSubtotal = { ...EMPTY_SUBTOTAL, calls: 1 };
const BUCKET_SPAN_MS = 15 * MINUTE_MS;

export function addSubtotals(first: CallSubtotal, second: CallSubtotal): CallSubtotal {
  return {
    calls: first.calls + second.calls,
    costNanos: first.costNanos + second.costNanos,
    inputTokens: first.inputTokens + second.inputTokens,
    cachedInputTokens: first.cachedInputTokens + second.cachedInputTokens,
    cacheWriteTokens: first.cacheWriteTokens + second.cacheWriteTokens,
    outputTokens: first.outputTokens + second.outputTokens,
  };
}

/** Adds `subtotal` to the row of the agent, model and admission time of `call`. */
export function saveSubtotal(transaction: Transaction, kind: SubtotalKind, call: Call, subtotal: CallSubtotal): void {
  const { agent, door, modelId, admittedAt } = call;
  const startsAt = admittedAt - (admittedAt % BUCKET_SPAN_MS);
  const stored = transaction.tables.callSubtotals.find(startsAt, kind, agent, door, modelId);
  const sums = addSubtotals(stored ?? EMPTY_SUBTOTAL, subtotal);
  transaction.put("callSubtotals", Object.assign(sums, { startsAt, kind, agent, door, modelId }));
}

/** Counts a call with no usage, which would otherwise lower the agent's average tokens per call. */
export function countUnbilledCall(transaction: Transaction, call: Call, booking: Booking): void {
  if (booking.costNanos === 0n && booking.inputTokens + booking.outputTokens === 0 && booking.kind !== "corrected")
    saveSubtotal(transaction, "unbilled", call, ONE_UNBILLED_CALL);
}
