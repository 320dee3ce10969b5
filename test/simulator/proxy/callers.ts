import http from "node:http";
import { UNKNOWN_FIELDS } from "./billing-provider";
import { AGENTS, MODELS } from "./proxy-simulation";
import { ENDPOINTS } from "./wire-formats";

const TARGETS = [
  ["/doors/openai", "chat"],
  ["/doors/openai", "responses"],
  ["/doors/openai", "responses"],
  ["/doors/openai", "embeddings"],
  ["/doors/openrouter", "chat"],
  ["/doors/custom", "chat"],
  ["/doors/anthropic", "messages"],
  ["/doors/gemini", "gemini"],
  ["/chains/openai", "chat"],
  ["/chains/anthropic", "messages"],
  ["/chains/gemini", "gemini"],
];

/** Keeps a continued conversation within the model's context window. */
const MAX_HISTORY_TOKENS = 100_000;

/** The part of a request that the calls of one burst have in common, and that determines their signature. */
export function createRandomTarget({ random }) {
  const [basePath, endpoint] = random.pick(TARGETS);
  const unknownField = random.chooseOneIn(3) ? random.pick(UNKNOWN_FIELDS) : undefined;
  return { basePath, endpoint, unknownField, model: random.pick(MODELS) };
}

/** Picks the caller of a stored response, which is usually one of `agent`. */
function pickPreviousCaller({ callers, provider, random }, agent) {
  const isAnyAgent = random.chooseOneIn(5);
  const candidates = callers.filter(
    (caller) =>
      caller.endpoint === "responses" &&
      caller.isComplete &&
      provider.historyTokens.get(`resp_${caller.index}`) < MAX_HISTORY_TOKENS &&
      (isAnyAgent || caller.agent === agent),
  );
  return random.pick(candidates);
}

/** Sends one request to the proxy, and adds its caller to `simulation.callers`. */
export function startCaller(simulation, { basePath, endpoint, unknownField, model }) {
  const { random, callers, clock, worker, agentTokens } = simulation;
  const [index, agent] = [callers.length, random.pick(AGENTS)];
  const parameters = {
    model,
    text: `caller ${index} `.padEnd(random.pick([20, 500, 6000]), "y"),
    limit: random.pick([200, 1000, 1000, 4000, 4000, undefined]),
    stream: random.chooseOneIn(2),
  };
  const previousCaller = endpoint === "responses" ? pickPreviousCaller(simulation, agent) : undefined;
  const body = {
    ...ENDPOINTS[endpoint].buildBody(parameters),
    ...(unknownField && { [unknownField]: true }),
    ...(previousCaller && { previous_response_id: `resp_${previousCaller.index}` }),
  };

  const request = http.request(worker.url + basePath + ENDPOINTS[endpoint].getRoute(parameters), {
    method: "POST",
    headers: {
      authorization: `Bearer ${agentTokens[agent]}`,
      "content-type": "application/json",
      "x-caller-index": index,
    },
    agent: false,
  });
  const caller = {
    ...{ index, agent, endpoint, previousCaller },
    attemptCount: 0,
    isPending: true,
    /** Whether it received the whole of a successful response. */
    isComplete: false,
    /** When it was sent, or was last seen open at the provider. */
    lastActiveAt: clock.monotonicNow(),
    disconnect() {
      caller.isPending = false;
      request.destroy();
    },
  };
  callers.push(caller);
  request.on("error", () => (caller.isPending = false));
  request.on("response", (response) => {
    response.resume().on("close", () => {
      caller.isComplete = response.complete && response.statusCode === 200;
      caller.isPending = false;
    });
  });
  request.end(JSON.stringify(body));
}
