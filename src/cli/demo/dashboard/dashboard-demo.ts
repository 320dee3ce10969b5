import { setTimeout as delay } from "node:timers/promises";
import type { DashboardLink } from "../../../contracts/dashboard";
import { SECOND_MS } from "../../../lib/clock";
import type { EmbeddedWorker } from "../../injected";
import { colour, printLine, withProgress } from "../../output";
import { createAdminConnection } from "../../worker-connection";
import type { DemoClock } from "./demo-clock";
import { DEMO_PIN, generateHistory, type HistoryDependencies } from "./history";
import { pickRandomItem, type TrafficDependencies, TrafficGenerator } from "./traffic";
import { AGENT_PROFILES, CUSTOMERS, OBSERVED_PRICE_LIST } from "./workload";

export interface DashboardDemoDependencies extends HistoryDependencies, TrafficDependencies {
  scheduler: { runNow(name: "stalePrice"): Promise<void> };
}

const LIVE_CALL_DURATION_MS = 6 * SECOND_MS;
/** Live calls are far more frequent than the generated ones, so they are smaller. */
const LIVE_CALL_TOKENS = { inputTokens: 600, outputTokens: 80 };

/** A proxied call, which gives its door health figures. It may be refused, such as after a freeze. */
async function sendProxiedCall(workerUrl: string, token: string): Promise<void> {
  const response = await fetch(`${workerUrl}/doors/openai/v1/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "x-purser-tags": `customer=${pickRandomItem(CUSTOMERS)}` },
    body: JSON.stringify({
      model: "gpt-4o-mini",
      max_tokens: 8192,
      messages: [{ role: "user", content: `Summarize ticket ${Date.now()}. ${"A line of the ticket. ".repeat(400)}` }],
    }),
  });
  await response.arrayBuffer();
}

/** Generates a month of history, prints sign-in links, and makes calls until the process ends. */
export async function runDashboardDemo(
  worker: EmbeddedWorker & DashboardDemoDependencies,
  clock: DemoClock,
): Promise<never> {
  const connection = createAdminConnection(worker.url!, worker.settings.adminToken);
  const traffic = new TrafficGenerator(worker, clock);
  const tokens = await withProgress(
    "Generating a month of traffic",
    generateHistory({ worker, clock, connection, traffic }),
  );
  clock.resume();
  await Promise.all([
    connection.post("/routing-spend/prices/import", OBSERVED_PRICE_LIST),
    worker.scheduler.runNow("stalePrice"),
  ]);

  const createLink = async (role: string): Promise<string> =>
    (await connection.post<DashboardLink>("/dashboard/links", { role })).url;
  printLine("A month of generated traffic is ready. Nothing leaves this machine, and no money is spent.\n");
  printLine(`Open:    ${colour.bold(await createLink("operator"))}`);
  printLine(`PIN:     ${DEMO_PIN}`);
  printLine(`Viewer:  ${await createLink("viewer")}`);
  printLine("\nEach link works once, within 10 minutes. Ctrl-C ends the demo and deletes its data.");

  for (;;) {
    const profile = { ...traffic.getProfile(pickRandomItem(AGENT_PROFILES).agent), ...LIVE_CALL_TOKENS };
    const response = delay(LIVE_CALL_DURATION_MS);
    await Promise.all([
      traffic.makeCall(profile, undefined, response),
      sendProxiedCall(worker.url!, tokens.support!),
      response,
    ]);
  }
}
