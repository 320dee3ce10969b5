import { setTimeout as sleep } from "node:timers/promises";
import { createSeededRandom } from "../../simulator/random";
import { startOwnPostgresServer } from "../../support/database";
import { startDatabaseRelay } from "../../support/database-relay";
import { startFakeProvider } from "../../support/fake-provider";
import { startFakeTelegram } from "../../support/fake-telegram";
import { registerCleanup, waitUntil } from "../../support/helpers";
import { createProcessFixture } from "../../support/processes";

const WORKER_COUNT = 3;
const RETRY_DELAY_MS = 20;
const CONNECTION_ERROR_CODES = ["ECONNREFUSED", "ECONNRESET", "EPIPE", "UND_ERR_SOCKET"];

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** Resolves with status 0 if the connection of `request` fails. */
export const catchConnectionError = (request) =>
  request.catch((error) =>
    CONNECTION_ERROR_CODES.includes(error.code) ? { status: 0, body: {} } : Promise.reject(error),
  );

/** Starts three worker processes at once on an empty database. Each reaches it through a relay of its own. */
export async function startCluster(seed: number, extraEnv = {}) {
  const [server, provider, telegram] = [
    await startOwnPostgresServer(),
    // A worker that resumes could otherwise write to a connection that has just timed out, and correctly answer 502.
    await startFakeProvider({ keepAliveTimeout: 0 }),
    await startFakeTelegram(),
  ];
  const settings = {
    doors: { openai: { baseUrl: provider.url } },
    flows: { rateLimits: { createPerSecPerController: Infinity, maxActivePerController: Infinity } },
  };
  const processes = [];

  async function startWorker() {
    const relay = await startDatabaseRelay(server.url);
    registerCleanup(relay.close);
    const env = { ...telegram.env, ...relay.env, PURSER_KEY_OPENAI: "sk-fault-test", ...extraEnv };
    const fixture = await createProcessFixture({ settings, env });
    const worker = {
      ...fixture,
      relay,
      process: undefined,
      startProcess: async () => processes.push((worker.process = await fixture.start())),
      getRole: async () => (await catchConnectionError(fixture.get("/healthz"))).body.role,
    };
    await worker.startProcess();
    return worker;
  }

  const workers = await Promise.all(Array.from({ length: WORKER_COUNT }, startWorker));
  await workers[0].goLive({ dailyCapUsd: 1e6 });
  await waitUntil(() => telegram.messages.length > 0);

  const random = createSeededRandom(`${seed} load`);
  return {
    server,
    provider,
    telegram,
    workers,
    random,
    /** Every process that has been started, including those that have been killed. */
    processes,
    /** Repeats `sendRequest` on random workers until its result is not a connection failure or status 503. */
    async sendWithRetry(sendRequest) {
      for (; ; await sleep(RETRY_DELAY_MS)) {
        const response = await catchConnectionError(sendRequest(random.pick(workers)));
        if (response.status !== 0 && response.status !== 503) return response;
      }
    },
  };
}
