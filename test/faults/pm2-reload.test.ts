import os from "node:os";
import { expect, test } from "vitest";
import { registerCleanup, waitUntil } from "../support/helpers";
import { createPm2Runner } from "../support/pm2";
import { runCli } from "../support/processes";
import { CALL_COST_USD, createStreamingFixture } from "../support/streaming-fixture";
import { IS_LONG_RUN } from "./long-run";

const RELOAD_COUNT = IS_LONG_RUN ? 20 : 2;
const CALLER_COUNT = 32;
const STREAM_DURATION_MS = 1000;

async function startUnderPm2() {
  const fixture = await createStreamingFixture();
  const runPm2 = createPm2Runner(fixture.env);
  registerCleanup(fixture.provider.close);
  await runPm2("start", "ecosystem.config.js");
  await waitUntil(fixture.isServing);
  await fixture.goLiveAndVerify(100_000);
  return { fixture, runPm2 };
}

test(
  `${RELOAD_COUNT} consecutive pm2 reloads under ${CALLER_COUNT} callers fail no call and cut no stream`,
  async () => {
    const { fixture, runPm2 } = await startUnderPm2();
    const streamTimer = setInterval(fixture.finishStreams, STREAM_DURATION_MS);
    registerCleanup(() => clearInterval(streamTimer));
    const stopCallers = fixture.startCallers(CALLER_COUNT, (index) => ({
      stream: index >= 8,
      keepAlive: index % 2 === 0,
    }));
    const startTimes = new Set([(await fixture.get("/status")).body.startedAt]);

    for (let i = 0; i < RELOAD_COUNT; i++) {
      await runPm2("reload", "purser");
      startTimes.add((await fixture.get("/status")).body.startedAt);
    }

    const outcomeCounts = await stopCallers();
    const callCount = fixture.provider.requests.length;
    expect(outcomeCounts).toEqual({ ok: callCount - 1 });
    expect(startTimes.size).toBe(RELOAD_COUNT + 1);
    await waitUntil(async () => (await fixture.get("/status")).body.openHolds === 0);
    expect((await fixture.getBudget()).windows.lifetime.committedUsd).toBeCloseTo(callCount * CALL_COST_USD, 6);
    expect((await runCli(fixture, ["verify"])).code).toBe(0);
    if (IS_LONG_RUN) {
      const streamCount = fixture.provider.requests.filter(({ json }) => json.stream).length;
      console.log(`${RELOAD_COUNT} reloads: ${callCount} calls, ${streamCount} streams, load ${os.loadavg()[0]}`);
    }
  },
  60_000 + RELOAD_COUNT * 30_000,
);

test.runIf(IS_LONG_RUN)(
  "a 90 s stream ends whole across `purser reload` and `pm2 reload`, and other calls are served meanwhile",
  async () => {
    const { fixture, runPm2 } = await startUnderPm2();
    const stream = await fixture.openStream();
    setTimeout(fixture.finishStreams, 90_000);
    const stopCallers = fixture.startCallers(1, () => ({ keepAlive: false }));

    expect((await runCli(fixture, ["reload"])).code).toBe(0);
    await runPm2("reload", "purser");

    expect(await stream.outcome).toBe("ok");
    expect(Object.keys(await stopCallers())).toEqual(["ok"]);
  },
  180_000,
);
