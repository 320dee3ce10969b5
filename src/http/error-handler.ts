import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { ZodError } from "zod";
import { isCorruptionError } from "../db/connection";
import type { Store } from "../db/store";
import { SECOND_MS } from "../lib/clock";
import { convertZodError, createInternalError, ERROR_STATUS, PurserError } from "../lib/errors";
import type { Health } from "../lib/health";

export interface ErrorHandlerDependencies {
  health: Health;
  store: Store;
}

type ErrorHandler = (error: FastifyError, request: FastifyRequest, reply: FastifyReply) => void;

/** Returns undefined for an unexpected error. */
function convertExpectedError(error: FastifyError, request: FastifyRequest): PurserError | undefined {
  if (error instanceof PurserError) return error;
  if (error instanceof ZodError) return convertZodError(error);
  if (error.statusCode === 413)
    return new PurserError("too_large", `body: is larger than the limit of ${request.routeOptions.bodyLimit} bytes`);
  return (error.statusCode ?? 500) < 500 ? new PurserError("bad_request", error.message) : undefined;
}

export function createErrorHandler({ health, store }: ErrorHandlerDependencies): ErrorHandler {
  function reportUnexpectedError(error: FastifyError, request: FastifyRequest): PurserError {
    if (isCorruptionError(error)) store.onFailure.emit(error);
    health.reportUnexpectedError(error, `${request.method} ${request.routeOptions.url} failed`);
    return createInternalError();
  }

  return (error, request, reply) => {
    const { code, message, details } = convertExpectedError(error, request) ?? reportUnexpectedError(error, request);
    if (typeof details.retryAfterMs === "number")
      void reply.header("retry-after", Math.ceil(details.retryAfterMs / SECOND_MS));
    void reply.code(ERROR_STATUS[code]).send({ error: code, message, ...details });
  };
}
