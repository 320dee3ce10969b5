import { expect, test } from "vitest";
import { getButtonLabels, startChat } from "./chat-fixture";

test("a burst past 50% and the cap sends only the latest state, and a top-up does not repeat 50%", async () => {
  const { telegram, purser, waitForEmptyOutbox } = await startChat({ dailyCapUsd: 10 });
  await telegram.sendCommand("/mute 5m");
  for (const usd of [5, 3, 2]) await purser.spendUsd(usd);
  await purser.reserveUsd(1);
  await waitForEmptyOutbox(10_000);
  await purser.apply({ action: "top-up", amountUsd: 5 });
  await purser.spendUsd(0.1);
  await waitForEmptyOutbox();

  expect(telegram.findMessages(/\d0% reached/)).toEqual([]);
  expect(telegram.findMessages("Cap reached").map(getButtonLabels)).toEqual([["Top up $5.00", "Freeze"]]);

  await purser.spendUsd(2);
  await telegram.waitForMessage("80% reached: $12.10 of the $15.00");
});

test("a threshold alert is not sent after its cap has been raised", async () => {
  const { telegram, purser, waitForEmptyOutbox } = await startChat({ dailyCapUsd: 10 });
  await telegram.sendCommand("/mute 5m");
  await purser.spendUsd(6);
  await purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 100 });
  await waitForEmptyOutbox(10_000);

  expect([telegram.findMessages("50% reached").length, telegram.findMessages("Cap changed").length]).toEqual([0, 1]);
});
