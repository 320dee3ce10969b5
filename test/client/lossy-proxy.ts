import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { registerCleanup } from "../support/helpers";

/** Forwards requests to a worker. If `shouldDropResponse` returns a truthy value, the worker's response is discarded. */
export async function startLossyProxy(purser, shouldDropResponse: (request: http.IncomingMessage) => unknown) {
  const server = http.createServer((request, response) => {
    const { method, headers } = request;
    const upstreamRequest = http.request(
      purser.worker.url + request.url,
      { method, headers, agent: false },
      async (upstreamResponse) => {
        const body = await buffer(upstreamResponse).catch(() => undefined);
        if (!body || (await shouldDropResponse(request))) response.destroy();
        else response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers).end(body);
      },
    );
    request.pipe(upstreamRequest.on("error", () => response.destroy()));
    response.on("close", () => upstreamRequest.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
