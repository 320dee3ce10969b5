import { PurserError as ClientError, hasErrorCode } from "../client/errors";
import { getErrorMessage, PurserError } from "../lib/errors";

export const EXIT_CODES = { failed: 1, usage: 2, workerDown: 3, pinRefused: 4 } as const;

const EXIT_CODE_BY_ERROR = new Map<string, number>([
  ["invalid_argument", EXIT_CODES.usage],
  ["bad_request", EXIT_CODES.usage],
  ["unreachable", EXIT_CODES.workerDown],
  ["not_purser", EXIT_CODES.workerDown],
  ["unavailable", EXIT_CODES.workerDown],
  ["standby", EXIT_CODES.workerDown],
  ["wrong_pin", EXIT_CODES.pinRefused],
  ["pin_locked", EXIT_CODES.pinRefused],
  ["pin_not_set", EXIT_CODES.pinRefused],
]);

export function getExitCode(error: unknown): number {
  if (!(error instanceof PurserError || error instanceof ClientError)) return EXIT_CODES.failed;
  return EXIT_CODE_BY_ERROR.get(error.code) ?? EXIT_CODES.failed;
}

/** Whether a request failed because no worker responded to it. */
export const isWorkerAbsentError = (error: unknown): boolean =>
  hasErrorCode(error, "unreachable") || hasErrorCode(error, "not_purser");

/** The message of `error`, with the likely fix if the worker is unreachable or rejects the admin token. */
export function describeError(error: unknown): string {
  if (hasErrorCode(error, "unreachable")) return `${error.message} Start it on its host with \`purser start\`.`;
  if (hasErrorCode(error, "unauthorized"))
    return "The worker does not accept this admin token. Check that PURSER_HOME is the worker's home, or set PURSER_TOKEN to the token in the worker's .env. If you changed it there, run `purser reload`.";
  return getErrorMessage(error);
}
