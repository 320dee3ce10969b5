import os from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { formatNumber, getPercentile, measureMs } from "../bench/measure";
import { startFakeTelegram } from "../support/fake-telegram";
import { waitUntil } from "../support/helpers";
import { createProcessFixture, spawnProcess } from "../support/processes";
import { IS_LONG_RUN } from "./long-run";

const MEASUREMENT_MS = 15_000;
const FREEZE_COUNT = 10;

const spawnScript = (file, args = []) => spawnProcess(process.execPath, ["--import", "tsx", file, ...args]);

/** The p99 latency of sequential proxied calls. */
async function measureCallP99Ms(agent) {
  const body = { model: "m", max_tokens: 100, messages: [{ role: "user", content: "Hello" }] };
  const durationsMs = [];
  for (const endAt = performance.now() + MEASUREMENT_MS; performance.now() < endAt; await delay(5)) {
    const sendCall = async () => expect((await agent.post("/doors/openai/v1/chat/completions", body)).status).toBe(200);
    durationsMs.push(await measureMs(sendCall));
  }
  return getPercentile(durationsMs, 0.99);
}

/** The longest time from sending `/freeze` to its reply, which follows the commit. */
async function measureFreezeMs(telegram) {
  const durationsMs = [];
  for (let index = 0; index < FREEZE_COUNT; index++) {
    // Each command has its own chat, so that Telegram's rate limit does not delay its reply.
    const sendFreeze = () => telegram.sendCommand("/freeze quiet", { chatId: 5000 + index });
    durationsMs.push(await measureMs(async () => expect((await sendFreeze()).text).toMatch(/frozen: agent:quiet/i)));
    await delay(300);
  }
  return Math.max(...durationsMs);
}

test.runIf(IS_LONG_RUN)(
  "with one agent at the limits of the API and the proxy, another's p99 latency rises by less than 50 ms and /freeze takes under 100 ms",
  async () => {
    const provider = spawnScript("test/bench/proxy-provider.ts");
    const baseUrl = `http://127.0.0.1:${(await waitUntil(() => provider.result.stdout)).trim()}`;
    const telegram = await startFakeTelegram();
    const fixture = await createProcessFixture({
      settings: { doors: { openai: { baseUrl } } },
      env: { ...telegram.env, PURSER_KEY_OPENAI: "provider-key" },
    });
    await fixture.start();
    await fixture.goLive({ dailyCapUsd: 1_000_000 });
    const [noisy, quiet] = [await fixture.addAgent("noisy"), await fixture.addAgent("quiet")];
    const baselineMs = await measureCallP99Ms(quiet);

    // `LOADS=invalidPlans,longPolls` runs only those loads of noisy-agent.ts.
    const loadNames = process.env.LOADS?.split(",") ?? [];
    const load = spawnScript("test/faults/noisy-agent.ts", [
      `http://127.0.0.1:${fixture.port}`,
      noisy.token,
      ...loadNames,
    ]);
    await waitUntil(() => load.result.stdout.includes("ready") || load.result.code !== undefined, 120_000);
    const loadedMs = await measureCallP99Ms(quiet);
    const freezeMs = await measureFreezeMs(telegram);
    const { stdout, stderr } = await load.kill("SIGTERM");

    const [baseline, loaded, freeze, loadAverage] = [baselineMs, loadedMs, freezeMs, os.loadavg()[0]].map(formatNumber);
    console.log(
      `p99 ${baseline} ms → ${loaded} ms; slowest /freeze ${freeze} ms; load average ${loadAverage}; ${stdout}`,
    );
    expect(stderr).toBe("");
    expect(loadedMs - baselineMs).toBeLessThan(50);
    expect(freezeMs).toBeLessThan(100);
    expect((await fixture.get("/healthz")).body.status).toBe("ok");
  },
  300_000,
);
