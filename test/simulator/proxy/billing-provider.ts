import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { createSeededRandom } from "../random";
import { BYTES_PER_TOKEN, calculateBill, PRICE } from "./behaviors";
import { buildResponse, ENDPOINTS } from "./wire-formats";

/** Request fields that the proxy does not know, so that each gives a call another signature. */
export const UNKNOWN_FIELDS = ["future_option", "vendor_option"];

const FREE_ROUTE_PATTERN = /(count_tokens|input_tokens|:countTokens|\/models)$/;

function sendJson(response, status, body) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/**
 * Serves every door on loopback, under `/DOOR`, and keeps the true bill. A call is billed when it arrives, and stays
 * open until `completeCall`. Its prompt starts with the index of its caller in `callers`.
 */
export async function startBillingProvider({ seed, clock, callers, onCall }) {
  const openCalls = new Set();
  /** By `DOOR MODEL`. */
  const behaviors = new Map();
  /** The tokens of each stored response's conversation, by response id. */
  const historyTokens = new Map<string, number>();

  function createCall(path, body) {
    const caller = callers[Number(/caller (\d+)/.exec(JSON.stringify(body))[1])];
    const { agent, endpoint } = caller;
    const door = path.split("/")[1];
    const model = body.model ?? /models\/(.*):/.exec(path)[1];
    const unknownField = UNKNOWN_FIELDS.find((field) => field in body);
    const modelBehavior = behaviors.get(`${door} ${model}`);
    const behavior = [undefined, unknownField].includes(modelBehavior?.requiredField) ? modelBehavior : undefined;
    // Each attempt has its own generator, so that its bill does not depend on the order of arrival.
    const random = createSeededRandom(`${seed} ${caller.index} ${caller.attemptCount++}`);
    const { text, limit = PRICE.maxOutputTokens } = ENDPOINTS[endpoint].readBody(body);
    const request = {
      promptBytes: text.length,
      historyTokens: historyTokens.get(body.previous_response_id) ?? 0,
      outputLimit: limit,
    };
    // Like some compatible servers, `custom` rejects `stream_options`, so the proxy sends the request again.
    const isRejected = door === "custom" && body.stream_options !== undefined;
    const errorStatus = isRejected ? 400 : random.chooseOneIn(8) ? random.pick([429, 500, 503]) : undefined;
    return {
      ...{ caller, endpoint, path, body, door, behavior, errorStatus, arrivedAt: clock.monotonicNow() },
      scopes: ["all", `key:${door}`, `agent:${agent}`],
      signature: `${door} ${model} ${unknownField}`,
      bill: errorStatus ? { costMicros: 0, magnitude: 0 } : calculateBill(request, behavior, random),
    };
  }

  function completeCall(call) {
    const { response, bill, errorStatus, caller, door } = call;
    call.isAnswered = true;
    openCalls.delete(call);
    if (errorStatus) return sendJson(response, errorStatus, { error: { message: `Status ${errorStatus}` } });
    if (bill.reset === "before-headers") return void response.socket.resetAndDestroy();

    const responseId = `resp_${caller.index}`;
    historyTokens.set(responseId, bill.inputTokens + bill.outputTokens);
    const { contentType, content } = buildResponse(call, {
      responseId,
      text: "x".repeat(bill.outputTokens * BYTES_PER_TOKEN),
      usage: { input: bill.inputTokens, output: bill.outputTokens, ...bill.reportedUsage },
      tier: bill.tier,
      statedUsd: door === "openrouter" && !bill.reportedUsage ? bill.costMicros / 1e6 : undefined,
    });
    response.writeHead(200, { "content-type": contentType });
    if (bill.reset) response.write(content.slice(0, content.length >> 1), () => response.destroy());
    else response.end(content);
  }

  const server = http.createServer(async (incoming, response) => {
    // The worker runs on a fake clock, with which the real date would disagree.
    response.sendDate = false;
    const path = incoming.url.split("?")[0];
    if (FREE_ROUTE_PATTERN.test(path)) return sendJson(response, 404, { error: { message: "Not found" } });
    const call = { ...createCall(path, await json(incoming)), response };
    openCalls.add(call);
    response.on("close", () => openCalls.delete(call));
    onCall(call);
  });
  // An idle connection that closes as the proxy reuses it would be a failure that the seed did not select.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    ...{ openCalls, behaviors, historyTokens, completeCall },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
