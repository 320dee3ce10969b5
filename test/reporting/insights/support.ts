import { buildDefaultReply } from "../../support/provider-replies";
import { ENDPOINTS, startProxy } from "../../proxy/proxy-fixture";

const LIMITS = { maxInputTokens: 1_000_000, maxOutputTokens: 64_000 };
export const MODELS = [
  { modelId: "m", inPerMtok: 3, cachedInPerMtok: 0.3, outPerMtok: 15, ...LIMITS },
  { modelId: "large", inPerMtok: 15, cachedInPerMtok: 1.5, outPerMtok: 75, ...LIMITS },
];

export const CACHE_HIT = { input: 0, cached: 20_000, written: 1000, output: 500 };
export const CACHE_MISS = { input: 0, cached: 0, written: 21_000, output: 500 };
/** Costs $0.045 on model m. */
export const UNCACHED = { input: 10_000, output: 1000 };

export function buildReplyWithUsage(request, { input = 0, cached = 0, written = 0, written1h = 0, output = 0 }) {
  return {
    ...buildDefaultReply(request),
    usage: {
      input_tokens: input,
      cache_read_input_tokens: cached,
      cache_creation_input_tokens: written + written1h,
      cache_creation: { ephemeral_5m_input_tokens: written, ephemeral_1h_input_tokens: written1h },
      output_tokens: output,
    },
  };
}

/** Starts a proxy whose provider reports the usage that each request states in its message. */
export async function startUsageProxy(options = {}) {
  const proxy = await startProxy({ points: MODELS, dailyCapUsd: 10_000, ...options });
  const { purser, provider } = proxy;
  provider.answer = (request) =>
    request.json.messages ? buildReplyWithUsage(request, JSON.parse(request.json.messages[0].content)) : {};
  let requestCount = 0;

  /** Requests differ unless they have the same `requestId`. */
  async function sendCall(usage, { model = "m", requestId = requestCount++, headers = {}, target = purser } = {}) {
    const messages = [{ role: "user", content: JSON.stringify({ ...usage, requestId }) }];
    const response = await fetch(target.worker.url + ENDPOINTS.messages[0], {
      method: "POST",
      headers: { authorization: `Bearer ${proxy.token}`, "content-type": "application/json", ...headers },
      body: JSON.stringify({ model, messages, max_tokens: 64_000 }),
    });
    await response.text();
    return response.status;
  }

  async function sendCalls(callCount, usage, callOptions = {}) {
    for (let index = 0; index < callCount; index++) await sendCall(usage, callOptions);
    await proxy.waitForSettledCalls();
  }

  /** Runs `runDay` at the same time on each of `dayCount` days, and moves the clock to that time on the next day. */
  async function runDays(dayCount, runDay) {
    for (let dayIndex = 0; dayIndex < dayCount; dayIndex++) {
      await runDay(dayIndex);
      purser.clock.set(purser.clock.now() + 86_400_000);
    }
  }

  const fetchInsights = async (query = "") => (await purser.get(`/routing-spend/insights?${query}`)).body;
  return { ...proxy, sendCall, sendCalls, runDays, fetchInsights };
}

export function answerWithRateLimit(_request, response) {
  response.writeHead(429, { "content-type": "application/json" }).end('{"error":{"type":"rate_limit_error"}}');
}
