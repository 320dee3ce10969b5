import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { registerCleanup } from "./helpers";
import { buildDefaultReply } from "./provider-replies";

export function startStream(response) {
  return response.writeHead(200, { "content-type": "text/event-stream" });
}

/** Sends an object as JSON, or a list of events as a stream. */
export function sendReply(response, reply, status = 200) {
  if (Array.isArray(reply)) startStream(response).end(reply.join(""));
  else response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(reply));
}

/**
 * A loopback server that implements every provider's API until the test ends. `answer` is its request handler: a
 * returned value is sent with `sendReply`, and a handler that returns undefined must write the response itself.
 */
export async function startFakeProvider(serverOptions: http.ServerOptions = {}) {
  const server = http.createServer(serverOptions, async (incoming, response) => {
    // Reading fails if the client disconnects during the upload.
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const { method, url, headers } = incoming;
    const isJson = body.length > 0 && !headers["content-encoding"] && !/^multipart/.test(headers["content-type"]);
    const json = isJson ? JSON.parse(new TextDecoder().decode(body)) : {};
    const request = { method, url, path: url.split("?")[0], headers, body, json };
    provider.requests.push(request);
    const reply = await provider.answer(request, response);
    if (reply) sendReply(response, reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const provider = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    answer: (request, _response): unknown => buildDefaultReply(request),
    /** Keeps later calls open. Returns an array that receives, for each call, a function that completes it. */
    holdCalls(content = {}) {
      const completeCallbacks = [];
      provider.answer = (request) =>
        new Promise((resolve) => completeCallbacks.push(() => resolve(buildDefaultReply(request, content))));
      return completeCallbacks;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  registerCleanup(provider.close);
  return provider;
}
