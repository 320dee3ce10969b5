import { expect, test } from "vitest";
import { DAY_MS } from "../../src/lib/clock";
import { startChat } from "../bot/chat-fixture";
import { createReviewWait, startPaidFlows } from "../domain/flows/support";
import { buildBody, startProxy } from "../proxy/proxy-fixture";
import { startFakeProvider } from "../support/fake-provider";
import { buildDefaultReply } from "../support/provider-replies";
import { startPurser } from "../support/purser";

const getStatus = async (purser) => (await purser.get("/status")).body;

function setProviderTime(provider, time) {
  provider.answer = (request, response) => {
    response.setHeader("date", new Date(time).toUTCString());
    return buildDefaultReply(request);
  };
}

test("a jump of 32 days for six minutes resets no cap, loses no flow, expires no hold, and raises one alert", async () => {
  const { purser, clock, scout } = await startPaidFlows({ dailyCapUsd: 1 });
  const flow = await scout.createWaiting(createReviewWait());
  await purser.spendUsd(0.9);
  const { reserveId } = (await purser.reserveUsd(0.1)).body;

  clock.jump({ days: 32 });
  for (let minute = 0; minute < 6; minute++) {
    clock.advance({ minutes: 1 });
    for (const job of ["maintenanceSweep", "reserveExpiry", "stalePrice"]) await purser.runJob(job);
    expect((await purser.reserveUsd(0.2)).body.reason).toBe("cap-exceeded");
  }
  expect((await getStatus(purser)).problems).toEqual([expect.stringContaining("768.0 hours ahead")]);
  clock.jump({ days: -32 });

  expect((await purser.reserveUsd(0.2)).body.reason).toBe("cap-exceeded");
  expect((await scout.read(flow)).status).toBe("waiting");
  expect((await purser.findCall(reserveId)).state).toBe("open");
  expect(await getStatus(purser)).toMatchObject({ status: "ok", now: clock.now() });
  expect(purser.listAlerts("clock-jump").map(({ text }) => text)).toEqual([
    expect.stringContaining("from 1 Jul 2024 09:01 to 2 Aug 2024 09:01 (UTC)"),
  ]);
});

test("while a jump is ignored, the daily cap still resets when the day has really ended", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(1);
  purser.clock.jump({ days: 32 });
  purser.clock.advance({ hours: 14 });
  expect((await purser.reserveUsd(1)).status).toBe(402);
  purser.clock.advance({ hours: 1 });
  expect((await purser.reserveUsd(1)).status).toBe(201);
});

test.each([
  ["a suspend of 32 days", ({ clock }) => clock.set(clock.now() + 32 * DAY_MS)],
  ["a step of 59 minutes", ({ clock }) => clock.jump({ minutes: 59 })],
  ["a jump while the worker is stopped", (purser) => purser.restart(() => purser.clock.jump({ days: 32 }))],
  [
    "the correction of a step backwards",
    async (purser) => {
      purser.clock.jump({ days: -32 });
      await getStatus(purser);
      purser.clock.jump({ days: 32 });
    },
  ],
])("%s is accepted without an alert", async (_description, changeClock) => {
  const purser = await startPurser();
  await changeClock(purser);
  expect(await getStatus(purser)).toMatchObject({ status: "ok", now: purser.clock.now() });
  expect(purser.listAlerts("clock-jump")).toEqual([]);
});

test("a paid door's Date header confirms a jump only if it agrees, and a free door's never does", async () => {
  const steps = [{ action: "go-live", door: "ollama", free: true }];
  const localProvider = await startFakeProvider();
  const settings = { doors: { ollama: { wire: "openai", baseUrl: localProvider.url } } };
  const { purser, provider, callAndSettle, sendRequest } = await startProxy({ settings, steps });
  const timeBeforeJump = purser.clock.now();
  purser.clock.jump({ days: 2 });

  setProviderTime(provider, timeBeforeJump);
  setProviderTime(localProvider, purser.clock.now());
  await callAndSettle("chat");
  expect((await sendRequest("/doors/ollama/v1/chat/completions", buildBody("chat"))).status).toBe(200);
  expect((await getStatus(purser)).now).toBe(timeBeforeJump);

  setProviderTime(provider, purser.clock.now());
  await callAndSettle("chat");
  expect(await getStatus(purser)).toMatchObject({ status: "ok", now: purser.clock.now() });
});

test("Telegram's Date header confirms a jump", async () => {
  const { purser, telegram } = await startChat();
  // The fake's Date header is the real time.
  purser.clock.jump(Date.now() - purser.clock.now());

  await telegram.waitForMessage("clock jumped ahead");

  await telegram.waitUntil(async () => (await getStatus(purser)).now >= Date.now() - DAY_MS);
  expect((await getStatus(purser)).problems).toEqual([]);
});
