import type { FlowStatus } from "../contracts/flows/flow";
import type { RunState } from "../contracts/flows/steps";

/** An error response from the worker. `code` is `unreachable` if there was no response. */
export class PurserError extends Error {
  override readonly name: string = "PurserError";

  constructor(
    /** The `error` of the response body, such as `revision_conflict`. */
    readonly code: string,
    message: string,
    /** The HTTP status, or 0 if there was no response. */
    readonly status: number,
    /** The other fields of the response body, such as `current`, `field` or `retryAfterMs`. */
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** A call was refused at admission. */
export class RefusedError extends PurserError {
  override readonly name = "RefusedError";
  /** Such as `cap-exceeded` or `frozen`. */
  readonly reason: string;
  readonly retryable: boolean;

  constructor(message: string, details: Record<string, unknown>) {
    super("refused", message, 402, details);
    this.reason = String(details.reason);
    this.retryable = details.retryable === true;
  }
}

/** A step of `flows.run` has failed for good. A replay throws it again, without `cause`. */
export class StepError extends Error {
  override readonly name = "StepError";
  /** The `name` of the error that the step threw. */
  readonly errorName: string;

  constructor(
    readonly stepName: string,
    { name, message }: { name: string; message: string },
    cause?: unknown,
  ) {
    super(`Step "${stepName}" failed: ${message}`, { cause });
    this.errorName = name;
  }
}

/** The flow of `flows.run` has ended without a result. */
export class FlowEndedError extends PurserError {
  override readonly name = "FlowEndedError";
  readonly flowId: string;
  readonly flowStatus: FlowStatus;
  readonly failureReason: string | undefined;

  constructor({ flowId, status, failureReason }: RunState) {
    const message = `Flow "${flowId}" has ended: its status is ${status}.`;
    super("already_terminal", failureReason ? `${message} ${failureReason}` : message, 410);
    this.flowId = flowId;
    this.flowStatus = status;
    this.failureReason = failureReason;
  }
}

export function hasErrorCode(error: unknown, code: string): error is PurserError {
  return error instanceof PurserError && error.code === code;
}

export const isOutageError = (error: unknown): boolean =>
  error instanceof PurserError && (error.code === "unreachable" || error.status === 503);
