import { INITIATIVE_TRACKER } from "../../contracts/common";
import type { Flow } from "../../contracts/flows/flow";
import type { Caller } from "../auth/agents";
import { createUnauthorizedControllerError } from "./flow-errors";

export const equalsIgnoreCase = (left: string, right: string): boolean => left.toLowerCase() === right.toLowerCase();

export const isOwnerOrAdmin = (caller: Caller | null, flow: Flow): boolean =>
  caller !== null && (caller.isAdmin || caller.name === flow.controllerId);

/** `controllerId` is the controller that the request claims to act as. */
export function assertOwner(caller: Caller, flow: Flow, controllerId = flow.controllerId): void {
  if (!isOwnerOrAdmin(caller, flow) || !equalsIgnoreCase(controllerId, flow.controllerId))
    throw createUnauthorizedControllerError(`Flow "${flow.flowId}" belongs to another controller.`);
}

export function assertNotInitiativeTracker(controllerId: string): void {
  if (equalsIgnoreCase(controllerId, INITIATIVE_TRACKER))
    throw createUnauthorizedControllerError(
      `controllerId: ${INITIATIVE_TRACKER} is reserved. Change initiatives through /initiatives.`,
    );
}
