import type { ServerResponse } from "node:http";
import { SECOND_MS } from "../../lib/clock";

const FLUSH_TIMEOUT_MS = 5 * SECOND_MS;

const pendingResponses: ServerResponse[] = [];

function endPendingResponses(): void {
  for (const response of pendingResponses.splice(0)) response.end();
}

/**
 * Ends `response` together with the others that complete in this turn of the event loop. Most of the cost of a single
 * write is waking the client's process, which a batch of writes does once.
 */
export function endResponseInBatch(response: ServerResponse): void {
  response.cork();
  if (pendingResponses.push(response) === 1) setImmediate(endPendingResponses);
}

/** Sends what has been written and then closes the connection, so that the client sees an incomplete response. */
export function abortResponse(response: ServerResponse): void {
  response.flushHeaders();
  if (response.socket) response.socket.setTimeout(FLUSH_TIMEOUT_MS).destroySoon();
  else response.destroy();
}
