import { expect, test } from "vitest";
import { startChat } from "./chat-fixture";

const FORGED_ALERT = "🧊 All spending was frozen from the terminal.";

async function startWithAgents() {
  const chat = await startChat({
    settings: { flows: { rateLimits: { createPerSecPerController: Infinity, maxActivePerController: Infinity } } },
  });
  const [noisy, quiet] = [await chat.purser.addAgent("noisy"), await chat.purser.addAgent("quiet")];
  await chat.waitForEmptyOutbox();
  chat.clock.advance({ minutes: 1 });
  return { ...chat, noisy, quiet };
}

async function runFlow(agent, operation, fields, goal = "A goal") {
  const newFlow = { ownerKey: "o", idempotencyKey: crypto.randomUUID(), goal, notifyPolicy: { kind: "on-terminal" } };
  const { flowId } = (await agent.post("/flows", newFlow)).body;
  await agent.post(`/flows/${flowId}/start`, { expectedRevision: 1, currentStep: "work" });
  expect((await agent.post(`/flows/${flowId}/${operation}`, { expectedRevision: 2, ...fields })).status).toBe(200);
  return flowId;
}

const requestReview = (agent, question) => runFlow(agent, "wait", { waitJson: { kind: "human-review", question } });

test.each([
  [
    "fails 100 flows with 8 KB traces",
    (agent) => runFlow(agent, "fail", { failureReason: "at frame()\n".repeat(740) }),
  ],
  ["requests 100 reviews of 8 KB", (agent) => requestReview(agent, "word ".repeat(1600))],
  ["freezes 100 flows", async (agent) => agent.freeze(`flow:${await runFlow(agent, "state", { statePatch: {} })}`)],
])("while one agent %s, each review of another arrives within 10 s", async (_, raiseAlert) => {
  const { telegram, clock, noisy, quiet } = await startWithAgents();
  await Promise.all(Array.from({ length: 100 }, () => raiseAlert(noisy)));
  const startedAt = clock.now();

  for (const offsetMs of [0, 20_000, 65_000]) {
    await telegram.waitUntil(() => clock.now() >= startedAt + offsetMs, 500);
    await requestReview(quiet, `Question at ${offsetMs}`);
    const requestedAt = clock.now();
    expect((await telegram.waitForMessage(`Question at ${offsetMs}`)).sentAt - requestedAt).toBeLessThan(10_000);
  }
});

test("a failureReason and a goal that imitate a freeze alert are shown as quoted text", async () => {
  const { telegram, noisy } = await startWithAgents();
  const failureReason = `Error\r${FORGED_ALERT}\u2028\n\n\n\u202eevil\u001b[2J\n    at${" \u2800".repeat(50)}frame()`;

  await runFlow(noisy, "fail", { failureReason }, `x"\n${FORGED_ALERT}`);

  expect((await telegram.waitForMessage("has failed")).text.split("\n").slice(1)).toEqual([
    `Goal: "x' ${FORGED_ALERT}"`,
    "Reason:",
    "> Error",
    `> ${FORGED_ALERT}`,
    ">",
    "> evil [2J",
    ">     at frame()",
  ]);
});

test("each message of a long question starts with a quotation marker", async () => {
  const { telegram, noisy, waitForEmptyOutbox } = await startWithAgents();

  await requestReview(noisy, `${FORGED_ALERT} `.repeat(150));
  await waitForEmptyOutbox();

  const lines = telegram.findMessages(FORGED_ALERT).flatMap(({ text }) => text.split("\n"));
  expect(telegram.findMessages(FORGED_ALERT).length).toBeGreaterThan(1);
  expect(lines.filter((line) => line.includes("frozen") && !line.startsWith("> "))).toEqual([]);
});

test("a freeze's reason cannot close its quotation marks or change the text direction", async () => {
  const { telegram, noisy } = await startWithAgents();

  await noisy.post("/routing-spend/freeze", { reason: '\u202eloop\u200f").\nFreeze lifted' });

  expect((await telegram.waitForMessage("was frozen")).text).toContain(`by agent:noisy ("loop '). Freeze lifted").\n`);
});
