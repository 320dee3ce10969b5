import http from "node:http";
import { vi } from "vitest";
import { AdmissionQueue } from "../../src/proxy/admission-queue";
import { buildGoLivePlan, MODEL_M, PIN } from "../support/api";
import { startFakeProvider } from "../support/fake-provider";
import { registerCleanup, waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";

export const DOORS = ["openai", "anthropic", "gemini", "openrouter", "groq"];
export const getApiKey = (door) => `sk-real-key-of-${door}-0123456789`;
export const MODEL_M_WITH_LIMITS = { ...MODEL_M, maxInputTokens: 200_000, maxOutputTokens: 64_000 };

const HELLO_MESSAGES = [{ role: "user", content: "Hello" }];

/** Each endpoint's path and a minimal request body. With 1,000 output tokens of model m, the hold is about $0.012. */
export const ENDPOINTS = {
  chat: ["/doors/openai/v1/chat/completions", { model: "m", messages: HELLO_MESSAGES, max_tokens: 1000 }],
  responses: ["/doors/openai/v1/responses", { model: "m", input: "Hello", max_output_tokens: 1000 }],
  embeddings: ["/doors/openai/v1/embeddings", { model: "m", input: "Hello" }],
  messages: ["/doors/anthropic/v1/messages", { model: "m", messages: HELLO_MESSAGES, max_tokens: 1000 }],
  gemini: [
    "/doors/gemini/v1beta/models/m:generateContent",
    { contents: [{ parts: [{ text: "Hello" }] }], generationConfig: { maxOutputTokens: 1000 } },
  ],
  geminiStream: [
    "/doors/gemini/v1beta/models/m:streamGenerateContent?alt=sse",
    { contents: [{ parts: [{ text: "Hello" }] }], generationConfig: { maxOutputTokens: 1000 } },
  ],
  openrouter: ["/doors/openrouter/v1/chat/completions", { model: "m", messages: HELLO_MESSAGES, max_tokens: 1000 }],
  groq: ["/doors/groq/openai/v1/chat/completions", { model: "m", messages: HELLO_MESSAGES, max_tokens: 1000 }],
} as const;

export const buildBody = (endpoint, fields = {}) => ({ ...ENDPOINTS[endpoint][1], ...fields });

const { wait } = AdmissionQueue.prototype;

/** Returns the live set of entries blocked in `AdmissionQueue.wait`, which the HTTP API does not expose. */
function trackBlockedQueueEntries() {
  const blockedEntries = new Set();
  const spy = vi.spyOn(AdmissionQueue.prototype, "wait").mockImplementation(async function (entry, deadline) {
    blockedEntries.add(entry);
    await wait.call(this, entry, deadline);
    blockedEntries.delete(entry);
  });
  registerCleanup(() => spy.mockRestore());
  return blockedEntries;
}

/** Starts a worker with the agent `scout`. All built-in doors and the door `local` point at one fake provider. */
export async function startProxy({
  points = [MODEL_M_WITH_LIMITS],
  settings = {},
  env = {},
  agent = {},
  steps = [],
  ...purserOptions
} = {}) {
  const provider = await startFakeProvider();
  const doors = Object.fromEntries(DOORS.map((door) => [door, { baseUrl: provider.url }]));
  const purser = await startPurser({
    settings: { ...settings, doors: { ...doors, local: { wire: "openai", baseUrl: provider.url }, ...settings.doors } },
    env: { ...Object.fromEntries(DOORS.map((door) => [`PURSER_KEY_${door.toUpperCase()}`, getApiKey(door)])), ...env },
    bare: true,
    ...purserOptions,
  });
  // The shutdown timeout never fires on the fake clock, so the provider must close its connections first.
  registerCleanup(provider.close);
  await purser.worker.pin.set(PIN, undefined, "cli");
  const goLivePlan = buildGoLivePlan({ doors: DOORS, points, dailyCapUsd: purserOptions.dailyCapUsd });
  const { token: agentToken } = await purser.apply({
    action: "batch",
    steps: [...goLivePlan.steps, { action: "agent-add", name: "scout", ...agent }, ...steps],
  });

  const blockedEntries = trackBlockedQueueEntries();

  /** Starts a request without normalizing `path`. `token: null` omits the `authorization` header. */
  function startRequest(
    path,
    body?,
    { headers = {}, method = body === undefined ? "GET" : "POST", token = agentToken } = {},
  ) {
    const { hostname: host, port } = new URL(purser.worker.url);
    const allHeaders = {
      ...(token && { authorization: `Bearer ${token}` }),
      "content-type": "application/json",
      ...headers,
    };
    const request = http.request({ host, port, path, method, headers: allHeaders, agent: false });
    const response = new Promise<http.IncomingMessage>((resolve, reject) =>
      request.on("response", resolve).on("error", reject),
    );
    // Prevents an unhandled rejection in tests that destroy the request without awaiting `response`.
    void Promise.allSettled([response]);
    request.end(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
    registerCleanup(() => request.destroy());
    return { request, response };
  }

  async function sendRequest(path, body?, options?) {
    const response = await startRequest(path, body, options).response;
    const chunks = [];
    let isComplete = true;
    try {
      for await (const chunk of response) chunks.push(chunk);
    } catch {
      isComplete = false;
    }
    const text = Buffer.concat(chunks).toString();
    const { statusCode: status, headers } = response;
    const json = isComplete && headers["content-type"]?.includes("json") ? JSON.parse(text) : undefined;
    return { status, headers, text, json, isComplete, refusal: headers["x-purser-refusal"] };
  }

  const proxy = {
    purser,
    provider,
    token: agentToken,
    startRequest,
    sendRequest,
    getUrl: (path) => purser.worker.url + path,
    callEndpoint: (endpoint: keyof typeof ENDPOINTS, fields = {}, options?) =>
      sendRequest(ENDPOINTS[endpoint][0], buildBody(endpoint, fields), options),
    startCall: (endpoint: keyof typeof ENDPOINTS, fields = {}, options?) =>
      startRequest(ENDPOINTS[endpoint][0], buildBody(endpoint, fields), options),
    /** Waits until no hold is open, then returns all calls, newest first. */
    async waitForSettledCalls() {
      await waitUntil(() => purser.worker.ledger.openHoldCount === 0);
      return purser.listCalls();
    },
    /** Makes a call and returns its settled ledger row. Throws if the call is refused or invalid. */
    async callAndSettle(endpoint: keyof typeof ENDPOINTS, fields = {}, options?) {
      const { refusal, status, text } = await proxy.callEndpoint(endpoint, fields, options);
      if (refusal || status === 400) throw new Error(text);
      return (await proxy.waitForSettledCalls())[0];
    },
    getQueueLength: () => blockedEntries.size,
    /** Resolves when exactly `length` calls are blocked in the admission queue. */
    waitForQueueLength: (length) => waitUntil(() => blockedEntries.size === length),
  };
  return proxy;
}
