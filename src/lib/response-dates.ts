import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { ClientRequest, IncomingMessage } from "node:http";
import type { Cancel } from "./clock";

interface UndiciHeadersMessage {
  request: { origin: string | URL };
  /** Alternating names and values. */
  response: { headers: Buffer[] };
}

/**
 * Calls `listener` with the `Date` header of each response that this process receives through undici or node:http.
 * `serverTime` is NaN if the header is missing or invalid. Requests pay nothing for this while nobody subscribes.
 */
export function subscribeToResponseDates(listener: (host: string, serverTime: number) => void): Cancel {
  const listenersByChannel = Object.entries({
    "undici:request:headers"(message: unknown): void {
      const { request, response } = message as UndiciHeadersMessage;
      const fields = response.headers.map(String);
      const date = fields.find((_value, index) => index % 2 === 1 && fields[index - 1]!.toLowerCase() === "date");
      listener(new URL(request.origin).host, Date.parse(date ?? ""));
    },
    "http.client.response.finish"(message: unknown): void {
      const { request, response } = message as { request: ClientRequest; response: IncomingMessage };
      listener(String(request.getHeader("host")), Date.parse(response.headers.date ?? ""));
    },
  });
  for (const [channel, channelListener] of listenersByChannel) subscribe(channel, channelListener);
  return () => listenersByChannel.forEach(([channel, channelListener]) => unsubscribe(channel, channelListener));
}
