import { request } from "undici";

export const PIN = "246813";
export const ADMIN_TOKEN = "test-admin-token";

/** $1 input, $0.10 cached input and $10 output per million tokens. */
export const MODEL_M = { modelId: "m", inPerMtok: 1, cachedInPerMtok: 0.1, outPerMtok: 10 };

/** An HTTP client of a worker that authenticates with `token`. `null` sends no authorization header. */
export function createApiClient(getUrl: () => string, token: string | null = ADMIN_TOKEN) {
  async function sendRequest(method, path, body?, headers = {}) {
    const response = await request(getUrl() + path, {
      method,
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body !== undefined && { "content-type": "application/json" }),
        ...headers,
      },
      body: typeof body === "string" || body === undefined ? body : JSON.stringify(body),
    });
    const text = await response.body.text();
    const isJson = String(response.headers["content-type"]).includes("json");
    return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  }

  async function requireSuccess(response) {
    const { status, body } = await response;
    if (status >= 300) throw new Error(`${status} ${JSON.stringify(body)}`);
    return body;
  }

  const api = {
    token,
    call: sendRequest,
    get: (path) => sendRequest("GET", path),
    post: (path, body = {}) => sendRequest("POST", path, body),
    withToken: (otherToken) => createApiClient(getUrl, otherToken),
    renderPlan: (request) => api.post("/routing-spend/plan", request),
    commit: ({ planId, nonce }, pin = PIN) => api.post("/routing-spend/commit", { planId, nonce, pin }),
    /** Renders and commits a plan, and throws if either fails. */
    apply: async (request) => requireSuccess(api.commit(await requireSuccess(api.renderPlan(request)))),
    addAgent: async (name, options = {}) =>
      api.withToken((await api.apply({ action: "agent-add", name, ...options })).token),
    reserve: (fields = {}) =>
      api.post("/routing-spend/reserve", {
        door: "openai",
        modelId: "m",
        inputTokens: 0,
        maxOutputTokens: 1000,
        ...fields,
      }),
    /** Reserves `usd` dollars of output tokens of `MODEL_M`. */
    reserveUsd: (usd, fields = {}) => api.reserve({ maxOutputTokens: Math.round(usd * 100_000), ...fields }),
    settle: (fields) => api.post("/routing-spend/settle", { inputTokens: 0, outputTokens: 0, ...fields }),
    /** Reserves and settles `usd` dollars. Throws if the reservation is refused. */
    async spendUsd(usd, fields = {}) {
      const { reserveId } = await requireSuccess(api.reserveUsd(usd, fields));
      await requireSuccess(api.settle({ reserveId, outputTokens: Math.round(usd * 100_000) }));
      return reserveId;
    },
    freeze: (scope?) => api.post("/routing-spend/freeze", { scope }),
    getBudget: async (scope = "all") =>
      (await requireSuccess(api.get("/routing-spend/caps"))).budgets.find((budget) => budget.scope === scope),
    listCalls: async () => (await requireSuccess(api.get("/routing-spend/calls?limit=1000"))).calls,
    findCall: async (reserveId) => (await api.listCalls()).find((call) => call.reserveId === reserveId),
  };
  return api;
}

/** A batch plan that makes `doors` live, approves `points` on each, and sets the daily cap of scope `all`. */
export function buildGoLivePlan({ doors = ["openai"], dailyCapUsd = 100, points = [MODEL_M] } = {}) {
  const doorSteps = doors.flatMap((door) => [
    { action: "go-live", door },
    { action: "price-set", door, points },
  ]);
  return { action: "batch", steps: [...doorSteps, { action: "caps-adjust", scope: "all", dailyCapUsd }] };
}
