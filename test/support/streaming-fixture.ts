import http from "node:http";
import { text } from "node:stream/consumers";
import { ADMIN_TOKEN, MODEL_M } from "./api";
import { startFakeProvider, startStream } from "./fake-provider";
import { waitUntil } from "./helpers";
import { createProcessFixture } from "./processes";
import { buildDefaultReply } from "./provider-replies";

/** The cost of each call: 10 input and 100 output tokens of model m. */
export const CALL_COST_USD = 0.00101;

/** A process fixture whose door `openai` points at a fake provider that can keep streams open. */
export async function createStreamingFixture() {
  const provider = await startFakeProvider();
  const fixture = await createProcessFixture({
    settings: { doors: { openai: { baseUrl: provider.url } } },
    env: { PURSER_KEY_OPENAI: "sk-test-key-0123456789" },
  });
  const finishCallbacks = [];
  provider.answer = (request, response) => {
    const reply = buildDefaultReply(request, { input: 10, output: 100 });
    if (!request.json.stream) return reply;
    startStream(response).write(reply[0]);
    finishCallbacks.push(() => response.end(reply.slice(1).join("")));
  };

  /** Resolves when the response's headers arrive. `agent: false` uses a new connection. */
  const sendCall = (fields, agent: http.Agent | false) =>
    new Promise<http.IncomingMessage>((resolve, reject) => {
      const body = { model: "m", messages: [{ role: "user", content: "Hello" }], max_tokens: 1000, ...fields };
      const options = { method: "POST", agent, headers: { authorization: `Bearer ${ADMIN_TOKEN}` } };
      http
        .request(`http://127.0.0.1:${fixture.port}/doors/openai/v1/chat/completions`, options, resolve)
        .on("error", reject)
        .end(JSON.stringify(body));
    });

  /** Resolves with "ok" for a complete 200 response, and otherwise with what went wrong. */
  const readOutcome = (pendingResponse) =>
    pendingResponse
      .then(async (response) => {
        const body = await text(response);
        return response.statusCode === 200 && /(\[DONE\]\n\n|\})$/.test(body) ? "ok" : `${response.statusCode} ${body}`;
      })
      .catch((error) => error.message);

  const callProxy = (fields = {}, agent: http.Agent | false = false) => readOutcome(sendCall(fields, agent));

  return Object.assign(fixture, {
    provider,
    callProxy,
    /** Goes live, and makes one call, so that later calls are admitted in parallel. */
    async goLiveAndVerify(dailyCapUsd) {
      await fixture.goLive({
        dailyCapUsd,
        points: [{ ...MODEL_M, maxInputTokens: 200_000, maxOutputTokens: 64_000 }],
      });
      await callProxy();
      await waitUntil(async () => (await fixture.get("/status")).body.openHolds === 0);
    },
    /** Resolves once the stream has started. `outcome` resolves after `finishStreams`. */
    async openStream(fields = {}) {
      const pendingResponse = sendCall({ ...fields, stream: true }, false);
      await pendingResponse;
      return { outcome: readOutcome(pendingResponse) };
    },
    finishStreams: () => finishCallbacks.splice(0).forEach((finish) => finish()),
    async startStandby() {
      const standby = fixture.spawn();
      await waitUntil(() => standby.result.stdout.includes("Standing by"));
      return standby;
    },
    /** Each caller makes calls until the returned function is called, which resolves with the count of each outcome. */
    startCallers(count, getOptions: (index: number) => { stream?: boolean; keepAlive: boolean }) {
      const outcomeCounts: Record<string, number> = {};
      let isStopped = false;
      const callers = Array.from({ length: count }, async (_, index) => {
        const { stream, keepAlive } = getOptions(index);
        const agent = new http.Agent({ keepAlive });
        while (!isStopped) {
          const outcome = await callProxy({ stream }, agent);
          outcomeCounts[outcome] = (outcomeCounts[outcome] ?? 0) + 1;
        }
        agent.destroy();
      });
      return async () => {
        isStopped = true;
        await Promise.all(callers);
        return outcomeCounts;
      };
    },
  });
}
