import type { z } from "zod";

/** The HTTP status of each user-facing error code. */
export const ERROR_STATUS = {
  bad_request: 400,
  unauthorized: 401,
  forbidden: 403,
  unauthorized_controller: 403,
  wrong_pin: 403,
  pin_not_set: 403,
  not_found: 404,
  conflict: 409,
  plan_used: 409,
  plan_expired: 409,
  plan_void: 409,
  revision_conflict: 409,
  wait_collision: 409,
  already_consumed: 409,
  cancel_requested: 409,
  lease_lost: 409,
  already_terminal: 410,
  too_large: 413,
  invalid_argument: 422,
  invalid_transition: 422,
  upgrade_required: 426,
  pin_locked: 429,
  quota_exceeded: 429,
  internal: 500,
  bad_setting: 500,
  bad_database: 500,
  upstream_failed: 502,
  standby: 503,
  unavailable: 503,
  storage_failed: 503,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

/** An expected error with a user-facing message. `details` are added to the HTTP response body. */
export class PurserError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

export function hasErrorCode(error: unknown, code: ErrorCode): error is PurserError {
  return error instanceof PurserError && error.code === code;
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Extracts the offset from a `JSON.parse` error, whose message quotes the input and so may contain a PIN. */
export function getJsonErrorOffset(error: unknown): number | undefined {
  const offset = /position (\d+)/.exec(getErrorMessage(error))?.[1];
  return offset === undefined ? undefined : Number(offset);
}

export function createValidationError(field: string, problem: string): PurserError {
  return new PurserError("invalid_argument", `${field}: ${problem}`, { field });
}

export const createStandbyError = (): PurserError =>
  new PurserError("standby", "This process is a standby. Another process holds the serving lease.");

/** The response to a programming error. The caller logs the original error. */
export const createInternalError = (): PurserError =>
  new PurserError("internal", "Internal error. The worker's log has the details.");

export interface ValidationIssue {
  path: (string | number)[];
  problem: string;
  /** Set by a custom issue whose error is not `invalid_argument`. */
  errorCode?: ErrorCode;
}

/** Returns the first issue, preferring an unrecognized key, since a misspelt key also causes a missing-key issue. */
export function getFirstIssue({ issues }: z.ZodError): ValidationIssue {
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0]!;
  return issue.code === "unrecognized_keys"
    ? { path: [...issue.path, issue.keys[0]!.slice(0, 100)], problem: "is not a known name" }
    : {
        path: issue.path,
        problem: issue.message.slice(0, 500),
        errorCode: (issue as z.ZodCustomIssue).params?.errorCode,
      };
}

export function convertZodError(error: z.ZodError): PurserError {
  const { path, problem, errorCode = "invalid_argument" } = getFirstIssue(error);
  const field = path.join(".") || "body";
  return new PurserError(errorCode, `${field}: ${problem}`, { field });
}

/** Returns the parsed `input`, or throws `invalid_argument` with the path of the invalid field. */
export function parseInput<Schema extends z.ZodTypeAny>(schema: Schema, input: unknown): z.output<Schema> {
  const result = schema.safeParse(input);
  if (!result.success) throw convertZodError(result.error);
  return result.data;
}

/** Like `parseInput`, but a long list of `createListSchema` yields to the event loop while it is validated. */
export async function parseLargeInput<Schema extends z.ZodTypeAny>(
  schema: Schema,
  input: unknown,
): Promise<z.output<Schema>> {
  const result = await schema.safeParseAsync(input);
  if (!result.success) throw convertZodError(result.error);
  return result.data;
}
