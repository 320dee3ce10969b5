import { BrowserConnection } from "../../client/browser-connection";
import { DashboardClient } from "../../client/dashboard";
import { PurserError } from "../../client/errors";
import { InitiativesClient } from "../../client/initiatives";
import { SpendClient } from "../../client/spend";

// The URL is relative to the page, so that a reverse proxy can serve the worker under a path prefix.
export const connection = new BrowserConnection(new URL("..", location.href).href);
export const dashboardClient = new DashboardClient(connection);
export const spendClient = new SpendClient(connection);
export const initiativesClient = new InitiativesClient(connection);

export const isUnauthorizedError = (error: unknown): boolean => error instanceof PurserError && error.status === 401;

/** Returns the message of an API or validation error. Any other error is a bug, so it is also reported to the console. */
export function getErrorMessage(error: unknown): string {
  if (error instanceof Error && "code" in error) return error.message;
  reportError(error);
  return `Unexpected error: ${String(error)}`;
}
