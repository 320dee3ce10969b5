import type { PlanRequestOf } from "../../../contracts/plans";
import { createValidationError } from "../../../lib/errors";
import { formatExactNanos, toNanos } from "../../../lib/money";
import { formatTime } from "../../../lib/time-zone";
import type { StepContext } from "./context";
import { formatChange } from "./format";

export function correctCall(request: PlanRequestOf<"correct">, context: StepContext): void {
  const { transaction, calls, ledger, windows, addLine } = context;
  const { reserveId } = request;
  const call = calls.getByReserveId(reserveId, context.restrictToAgent ?? request.agent);
  if (call.keyRef === null)
    throw createValidationError("reserveId", `call "${reserveId}" used a free door, so it has no cost to correct`);
  const bookings = calls.listBookings(call);
  const lastBooking = bookings.at(-1);
  if (!lastBooking)
    throw createValidationError(
      "reserveId",
      `call "${reserveId}" is still open. Correct it after it settles or expires.`,
    );

  const costNanos = toNanos(request.costUsd);
  const admissionTime = formatTime(call.admittedAt, windows.timeZone);
  const bookedCost = formatExactNanos(lastBooking.costNanos) + (lastBooking.estimated ? " (estimated)" : "");
  context.addPrecondition(`call ${call.id} ${bookings.length}`);
  addLine(`Correct ${reserveId}: ${call.agent}'s call to "${call.modelId}" on ${call.door}, ${admissionTime}`);
  addLine(formatChange("cost", bookedCost, formatExactNanos(costNanos)));
  addLine(`  reason: ${request.reason}`);
  ledger.correct(transaction, call, costNanos);
}
