import { expect, test } from "vitest";
import { MODEL_M } from "../support/api";
import { OPERATOR_ID } from "../support/fake-telegram";
import { startChat } from "./chat-fixture";

test("/status shows cap usage, the burn rate and the forecast", async () => {
  const { telegram, purser } = await startChat({ dailyCapUsd: 10 });
  const scout = await purser.addAgent("scout");
  await purser.apply({ action: "caps-adjust", scope: "agent:scout", dailyCapUsd: 12.5 });
  await scout.spendUsd(2);
  await scout.reserveUsd(0.25);

  expect((await telegram.sendCommand("/status")).text.split("\n")).toEqual([
    "🟢 Spending is open",
    "Today: $2.25 of $10.00 (22%)",
    "Month: $2.25, no cap",
    "Of that, $0.25 is held for 1 open call.",
    "agent:scout daily: $2.25 of $12.50 (18%)",
    "Burn: $2.00 an hour (scout $2.00)",
    expect.stringMatching(/^The daily budget runs out about 1 Jul 12:5\d\.$/),
  ]);
  expect((await telegram.sendCommand("/caps Scout")).text).toBe(
    "agent:scout\n  daily: $2.25 of $12.50 (18%), resets 2 Jul 00:00\n  held for open calls: $0.25",
  );
});

test("/status fits in 24 rows of 40 columns with 40 capped, frozen agents", async () => {
  const { telegram, purser } = await startChat();
  const names = Array.from({ length: 40 }, (_, index) => `agent-with-a-long-name-${index}`);
  const steps = names.flatMap((name) => [
    { action: "agent-add", name },
    { action: "caps-adjust", scope: name, dailyCapUsd: 1 },
  ]);
  const { tokens } = await purser.apply({ action: "batch", steps });
  await Promise.all(
    names.map((name) =>
      purser
        .withToken(tokens[name])
        .spendUsd(0.1)
        .then(() => purser.freeze(name)),
    ),
  );

  const { text } = await telegram.sendCommand("/status", { chatId: OPERATOR_ID });

  expect(text).toMatch(/^🧊 Frozen: .* and 37 more/);
  expect(text.split("\n").reduce((rowCount, line) => rowCount + Math.ceil(line.length / 40), 0)).toBeLessThanOrEqual(
    24,
  );
});

test("/spend replies with a chart, without delaying the reply to a later /freeze", async () => {
  const { telegram, purser } = await startChat();
  await purser.spendUsd(0.5);

  telegram.sendUserMessage("/spend by model", { chatId: OPERATOR_ID });
  expect((await telegram.sendCommand("/freeze", { chatId: OPERATOR_ID })).text).toContain("Frozen: all");
  const report = await telegram.waitForMessage("💰 Today");

  expect(report.text).toContain("$0.50");
  expect(report.photo.subarray(1, 4).toString()).toBe("PNG");
  expect((await telegram.sendCommand("/spend fortnight")).text).toContain(
    '"fortnight" is not a period, grouping or agent',
  );
});

test("every command is in the menu and in /help, and replies without error on an empty database", async () => {
  const { telegram, purser } = await startChat({ bare: true });
  const names =
    "status spend why calls caps cap topup unfreeze prices flows initiatives mute unmute topic revoke dashboard help freeze".split(
      " ",
    );

  const replies = {};
  for (const name of names) replies[name] = (await telegram.sendCommand(`/${name}`, { chatId: OPERATOR_ID })).text;

  expect(telegram.menu.map(({ command }) => command).sort()).toEqual([...names].sort());
  for (const name of names) expect(replies.help).toContain(`/${name}`);
  expect(Object.values(replies).join("\n")).not.toMatch(/internal error|undefined|NaN|null/);
  expect(purser.logLines.filter((line) => line.includes('"error"'))).toEqual([]);
});

test("/prices set preserves the model's maxOutputTokens", async () => {
  const { telegram, purser, submitPin } = await startChat({ points: [{ ...MODEL_M, maxOutputTokens: 4000 }] });

  await submitPin(await telegram.sendCommand("/prices set OpenAI M 2 20"));

  const [price] = (await purser.get("/routing-spend/prices")).body.prices;
  expect(price).toMatchObject({ inPerMtok: 2, outPerMtok: 20, maxOutputTokens: 4000 });
  expect(price).not.toHaveProperty("cachedInPerMtok");
});

test("/status shows a failing door", async () => {
  const { telegram, purser } = await startChat();
  for (let count = 0; count < 3; count++)
    purser.worker.doorHealth.recordResult("openai", { httpStatus: 503, isKeyRejected: false, durationMs: 1200 });
  expect((await telegram.sendCommand("/status")).text).toContain(
    "⚠️ Door openai: failing, 100% errors in 3 calls, median 1.2 s; it last answered with status 503",
  );
});
