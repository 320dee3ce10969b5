import type { FlowStub } from "../../contracts/flows/flow";
import { PurserError } from "../../lib/errors";
import { sanitizeLine } from "../../lib/text";

const MAX_QUOTED_ID_LENGTH = 64;

const quoteId = (id: string): string => `"${sanitizeLine(id, MAX_QUOTED_ID_LENGTH)}"`;

export const createFlowNotFoundError = (flowId: string): PurserError =>
  new PurserError("not_found", `No flow found with id ${quoteId(flowId)}.`);

export const createUnauthorizedControllerError = (message: string): PurserError =>
  new PurserError("unauthorized_controller", message);

/** `current` is returned to the caller, so it must contain only the fields that the caller may read. */
export const createAlreadyTerminalError = (current: FlowStub): PurserError =>
  new PurserError("already_terminal", `Flow "${current.flowId}" has ended: its status is ${current.status}.`, {
    current,
  });

export const createWaitConsumedError = (flowId: string, waitInstanceId: string): PurserError =>
  new PurserError("already_consumed", `Wait ${quoteId(waitInstanceId)} of flow "${flowId}" has already been resumed.`);
