import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { registerCleanup } from "../../support/helpers";

/** Starts a webhook receiver on loopback. `getResponse` returns a status and headers, or undefined to never respond. */
export async function startReceiver() {
  const server = http.createServer(async (request, response) => {
    const body = JSON.parse((await text(request)) || "null");
    const [status, headers] = receiver.getResponse(body) ?? [];
    receiver.requests.push({ status, body, headers: request.headers });
    if (status) response.writeHead(status, headers).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => server.close().closeAllConnections());
  const receiver = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/secret-path`,
    requests: [],
    getResponse: (_body): [number, http.OutgoingHttpHeaders?] | undefined => [200],
    listAcceptedBodies: () => receiver.requests.filter(({ status }) => status === 200).map(({ body }) => body),
  };
  return receiver;
}
