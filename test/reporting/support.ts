import { once } from "node:events";
import http from "node:http";
import { registerCleanup } from "../support/helpers";

/** Serves `routes` by path. A route is a response body, or a handler that returns one or writes to the response. */
export async function startFakeServer(routes = {}) {
  const requests = [];
  const server = http.createServer(async (request, response) => {
    const url = new URL(request.url, "http://fake");
    const recordedRequest = {
      path: url.pathname,
      query: Object.fromEntries(url.searchParams),
      headers: request.headers,
    };
    requests.push(recordedRequest);
    const route = routes[url.pathname];
    const body = typeof route === "function" ? await route(recordedRequest, response) : route;
    if (route === undefined) response.writeHead(404).end();
    else if (body !== undefined && body !== response)
      response.end(typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => (server.closeAllConnections(), server.close()));
  return { routes, requests, url: `http://127.0.0.1:${server.address().port}` };
}

/** Builds an entry of LiteLLM's price list from prices in dollars per million tokens. */
export const createLiteLlmEntry = (inPerMtok, outPerMtok, fields = {}) => ({
  litellm_provider: "openai",
  mode: "chat",
  input_cost_per_token: inPerMtok / 1e6,
  output_cost_per_token: outPerMtok / 1e6,
  ...fields,
});

/** Inserts calls directly into the ledger's tables. Each booking of a call reverses the previous one. */
export function insertCalls({ store }, calls) {
  return store.write((transaction) => {
    for (const {
      at,
      door = "openai",
      model = "m",
      agent = "admin",
      key = "openai",
      flow = null,
      tags,
      isUnitemized,
      bookings,
    } of calls) {
      const id = transaction.allocateId("calls");
      transaction.put("calls", {
        nonce: null,
        id,
        admittedAt: typeof at === "string" ? Date.parse(at) : at,
        door,
        modelId: model,
        agent,
        keyRef: key,
        flowId: flow,
        priceId: null,
        staleMarkup: null,
        holdNanos: 0n,
        inputTokens: 0,
        maxOutputTokens: 0,
        tokenId: null,
        reserveId: null,
        tags: tags ? JSON.stringify(tags) : null,
        childTokenId: null,
      });
      const insertBooking = (kind, { nanos, estimated = false }, sign) =>
        transaction.put("bookings", {
          id: transaction.allocateId("bookings"),
          callId: id,
          kind,
          bookedAt: 0,
          costNanos: BigInt(sign) * BigInt(nanos),
          estimated: Number(estimated),
          inputTokens: sign * 7,
          cachedInputTokens: 0,
          outputTokens: 0,
          cacheSavingNanos: 0n,
          providerId: null,
          httpStatus: null,
          durationMs: null,
          cacheWriteTokens: isUnitemized ? null : 0,
          usage: sign > 0 && !isUnitemized ? '{"input":7}' : null,
          pricing: null,
        });
      bookings.forEach((booking, index) => {
        if (index > 0) insertBooking("reversal", bookings[index - 1], -1);
        insertBooking(index > 0 ? "corrected" : "settled", booking, 1);
      });
    }
  });
}

export async function readRollupCursor({ store }) {
  return (await store.database.selectFrom("rollupCursor").selectAll().executeTakeFirstOrThrow()).bookingId;
}

export const withCost = (usd, estimated = false) => ({ bookings: [{ nanos: Math.round(usd * 1e9), estimated }] });

export async function fetchSummary(api, query = "") {
  const { status, body } = await api.get(`/routing-spend/summary?${query}`);
  if (status !== 200)
    throw new Error(`GET /routing-spend/summary?${query} returned ${status}: ${JSON.stringify(body)}`);
  return body;
}

/** Whether `bytes` is a PNG with the width of a chart. */
export const isChartPng = (bytes) => bytes.subarray(1, 4).toString() === "PNG" && bytes.readUInt32BE(16) === 960;

/** Parses a CSV whose cells have no line breaks into one object for each row. */
export function parseCsv(csv) {
  const parseLine = (line) =>
    [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map(
      ([, quoted, plain]) => plain ?? quoted.replaceAll('""', '"'),
    );
  const [columns, ...rows] = csv.trim().split("\n").map(parseLine);
  return rows.map((cells) => Object.fromEntries(columns.map((column, index) => [column, cells[index]])));
}
