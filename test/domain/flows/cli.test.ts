import { expect, test } from "vitest";
import { PIN } from "../../support/api";
import { waitUntil } from "../../support/helpers";
import { runCli, spawnProcess } from "../../support/processes";
import { createReviewWait, startFlows, startPaidFlows } from "./support";

test("purser flows lists and shows flows, with control characters removed", async () => {
  const { purser, scout } = await startFlows();
  const waitingFlow = await scout.createWaiting(createReviewWait(), { goal: "Tidy\x1b[2J\nup", budgetUsd: 2 });
  const [listResult, showResult, unknownCommandResult] = await Promise.all(
    [["flows"], ["flows", "show", waitingFlow.flowId], ["flows", "shwo"]].map((args) => runCli(purser, args)),
  );
  expect(listResult.stdout).toMatch(
    new RegExp(`${waitingFlow.flowId} +scout +waiting \\(human-review\\) +work +\\$0.00 of \\$2.00 .*Tidy \\[2J up`),
  );
  expect(showResult.stdout).toMatch(/Question +Ship it\?/);
  expect(unknownCommandResult.code).toBe(2);
});

test("purser flows reject answers a review, and purser flows cancel ends a flow", async () => {
  const { purser, scout } = await startFlows();
  const waitingFlow = await scout.createWaiting(createReviewWait());
  const running = await scout.createRunning();

  await Promise.all([
    runCli(purser, ["flows", "reject", waitingFlow.flowId]),
    runCli(purser, ["flows", "cancel", running.flowId.toUpperCase()]),
  ]);
  const { flows } = JSON.parse((await runCli(purser, ["flows", "--all", "--json"])).stdout);
  expect(flows).toMatchObject([{ status: "cancelled" }, { status: "running", wake: { verdict: "rejected" } }]);
});

test("purser flows approve tops up a parked flow with the PIN", async () => {
  const { purser, scout } = await startPaidFlows();
  const flow = await scout.createRunning({ budgetUsd: 0.1 });
  await scout.reserveUsd(0.2, { flowId: flow.flowId });
  expect(await runCli(purser, ["flows", "approve", flow.flowId], PIN)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("topped up"),
  });
  expect(await scout.read(flow)).toMatchObject({ status: "running", budgetUsd: 0.25 });
});

test("purser audit --limit prints the latest events", async () => {
  const { purser, scout } = await startFlows();
  const flow = await scout.createRunning();
  const { stdout } = await runCli(purser, ["audit", flow.flowId, "--limit", "1"]);
  expect(stdout.trim().split("\n")).toEqual([
    expect.stringContaining("Seq"),
    expect.stringMatching(/start +queued → running +work/),
  ]);
});

test("purser audit --follow prints new events", async () => {
  const { purser, scout } = await startFlows();
  const flow = await scout.createRunning();
  const env = { ...purser.env, PURSER_PORT: new URL(purser.worker.url).port };
  const { result } = spawnProcess(process.execPath, ["bin/purser.js", "audit", "--follow", "--json"], { env });
  await waitUntil(() => purser.worker.flowEventLog.pollCount === 1);
  await scout.change(flow, "finish");
  await waitUntil(() => result.stdout.includes("finish"));
  expect(
    result.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).op),
  ).toEqual(["create", "start", "finish"]);
});
