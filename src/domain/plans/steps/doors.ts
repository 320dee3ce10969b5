import { getKeyVariableName } from "../../../config/environment";
import type { PlanRequestOf } from "../../../contracts/plans";
import { createValidationError } from "../../../lib/errors";
import { formatExactUsd } from "../../../lib/money";
import type { StepContext } from "./context";
import { formatBoolean, formatChange } from "./format";

const formatAllowance = (usd: number | null): string => (usd === null ? "none" : formatExactUsd(usd));

/** Applies a `go-live` step. */
export function updateDoor(request: PlanRequestOf<"go-live">, context: StepContext): void {
  const { transaction, doors, doorAccess, scopes, machineId, addLine } = context;
  const before = doors.getByName(request.door);
  const after = {
    live: request.enabled,
    free: request.free ?? before.free,
    keyRef: request.keyRef ?? before.keyRef,
    machineId: request.enabled ? machineId : before.machineId,
    toolAllowanceUsd: request.toolAllowanceUsd === undefined ? before.toolAllowanceUsd : request.toolAllowanceUsd,
  };
  const aliasedKeyRef = scopes
    .listKeysInUse()
    .find((keyRef) => keyRef !== after.keyRef && getKeyVariableName(keyRef) === getKeyVariableName(after.keyRef));
  if (aliasedKeyRef && after.live)
    throw createValidationError(
      "keyRef",
      `${after.keyRef} is the same key as ${aliasedKeyRef}, and would bypass its caps. Use ${aliasedKeyRef}.`,
    );

  context.markModified(`door ${before.name}`);
  context.addPrecondition(`${before.name} ${before.live} ${before.baseUrl} ${machineId}`);
  doors.update(transaction, before.name, after);

  addLine(`Door ${before.name}, to ${new URL(before.baseUrl).origin}`);
  addLine(formatChange("live", formatBoolean(before.live), formatBoolean(after.live)));
  const hasKey = doorAccess.findProviderKey({ ...before, ...after }) !== undefined;
  if (before.free || after.free) {
    const label = `free (exempt from ${hasKey ? "caps" : "caps and freezes"})`;
    addLine(formatChange(label, formatBoolean(before.free), formatBoolean(after.free)));
  }
  if (after.live && after.free && hasKey) {
    context.addPrecondition(`${before.name} sends its key uncapped`);
    addLine(
      `  Warning: the key ${getKeyVariableName(after.keyRef)} is set, and is sent uncapped. Whatever the provider ` +
        "bills for it is booked as $0, and no cap limits it. A freeze still stops this door.",
    );
  }
  if (!after.free || before.keyRef !== after.keyRef) addLine(formatChange("key", before.keyRef, after.keyRef));
  if (before.machineId !== after.machineId)
    addLine(formatChange("machine that may spend", before.machineId ?? "none", after.machineId ?? "none"));
  if (before.toolAllowanceUsd !== after.toolAllowanceUsd) {
    const label = "allowance for provider-side tools, per call";
    addLine(formatChange(label, formatAllowance(before.toolAllowanceUsd), formatAllowance(after.toolAllowanceUsd)));
  }
}
