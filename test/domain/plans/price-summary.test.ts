import { expect, test } from "vitest";
import { hasKeypad, startChat } from "../../bot/chat-fixture";
import { PIN } from "../../support/api";
import { runCli } from "../../support/processes";
import { startPurser } from "../../support/purser";

const POINTS = Array.from({ length: 557 }, (_, index) => ({
  modelId: `model-${index}`,
  inPerMtok: 1,
  outPerMtok: 2 + (index % 3),
}));

test("a long list from a feed is summarized with its lowered prices first, and entered rates never are", async () => {
  const purser = await startPurser({ points: POINTS.slice(0, 500) });
  const points = POINTS.map((point, index) => (index < 5 ? { ...point, inPerMtok: index === 4 ? 0.5 : 1.5 } : point));
  const request = { action: "price-set", door: "openai", points };

  const { summaryText, renderedText } = (await purser.renderPlan({ ...request, followsFeed: true })).body;

  expect(summaryText.split("\n").slice(1)).toEqual([
    "  557 models: 57 new, 5 changed (1 lowered), 495 renewed at the same rates; in $0.50 to $1.50, out $2.00 to $4.00",
    ...["model-4: in $1.00 → $0.50", "model-0: ", "model-1: "].map((text) => expect.stringContaining(text)),
    "  …and 2 more changes",
  ]);
  expect(renderedText).toContain("model-556 (new)");
  expect((await purser.renderPlan(request)).body.summaryText).toBeUndefined();
});

test("prices renew prints and alerts a summary, and --full prints every model", async () => {
  const purser = await startPurser({ points: POINTS });
  const { stdout } = await runCli(purser, ["prices", "renew"], PIN);
  for (const text of [stdout, purser.listAlerts("plan-committed").at(-1).text]) {
    expect(text).toContain("557 renewed at the same rates");
    expect(text).not.toContain("model-1");
  }
  expect((await runCli(purser, ["prices", "renew", "--full"], PIN)).stdout).toContain("model-556");
});

test("/prices renew sends one message, and a button sends every model", async () => {
  const { telegram, submitPin } = await startChat({ points: POINTS });
  const keypad = await telegram.sendCommand("/prices renew");
  expect([hasKeypad(keypad), keypad.text]).toEqual([true, expect.stringContaining("557 renewed")]);

  telegram.pressButton(keypad, "List every price");
  await telegram.waitForMessage("model-556", { afterId: keypad.id });
  expect(await submitPin(keypad)).toContain("✅");
});
