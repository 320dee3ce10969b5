import { expect, test } from "vitest";
import { getQueueKey } from "../../../src/domain/alerts/alert";
import { listQueueLengths } from "../../../src/domain/alerts/alert-queue-repository";
import { DELETE_BATCH_SIZE, MAX_QUEUED_ALERTS } from "../../../src/domain/alerts/delivery-cursors";
import { insertAlert } from "../../../src/domain/alerts/outbox-repository";
import { waitUntil } from "../../support/helpers";
import { writeSettings } from "../../support/settings";
import { buildAlert, startWithWebhooks } from "./fixture";
import { startReceiver } from "./receiver";

test("the log channel writes an alert's logText once, across restarts", async () => {
  const purser = await startWithWebhooks([]);
  const alert = { kind: "example", urgent: false, text: "Private text", logText: "Public text" };

  await purser.worker.store.write((transaction) => insertAlert(transaction, alert, purser.clock.now()));
  await purser.restart();
  await waitUntil(purser.isOutboxEmpty);
  await purser.restart();

  const messages = purser.logLines.map((line) => JSON.parse(line).msg);
  expect(messages.filter((message) => message.endsWith(" text"))).toEqual(["Public text"]);
});

test("each channel receives every alert once, regardless of the failures of other channels", async () => {
  const [hanging, failing, working] = [await startReceiver(), await startReceiver(), await startReceiver()];
  hanging.getResponse = () => undefined;
  failing.getResponse = () => [302, { location: working.url }];
  const purser = await startWithWebhooks([hanging, failing, working].map(({ url }) => ({ url })));

  await purser.raiseAlerts(["first", "second"].map(buildAlert));
  await waitUntil(() => working.listAcceptedBodies().length === 2);
  await purser.advanceClockUntil(
    () => working.listAcceptedBodies().length === 3 && failing.requests.length > 10,
    60_000,
  );
  await purser.restart(() => (hanging.getResponse = failing.getResponse = working.getResponse));
  await waitUntil(purser.isOutboxEmpty);

  for (const receiver of [hanging, failing, working])
    expect(receiver.listAcceptedBodies()).toMatchObject([
      buildAlert("first"),
      buildAlert("second"),
      { kind: "channel-failed", fields: { error: expect.stringContaining("302") } },
    ]);
  expect(purser.logLines.join("") + JSON.stringify(working.listAcceptedBodies())).not.toContain("secret-path");
});

const buildFlowAlert = (kind, controllerId, index = 0) => ({
  kind,
  urgent: false,
  text: `${kind} ${controllerId} ${index}`,
  fields: { controllerId },
});

const queueAlerts = (purser, alerts) =>
  purser.worker.store.write((transaction) => alerts.forEach((alert) => insertAlert(transaction, alert, 0)));

test("alerts are delivered by priority, then round-robin by agent, and once each across a restart", async () => {
  const receiver = await startReceiver();
  const purser = await startWithWebhooks([{ url: receiver.url }]);
  await queueAlerts(purser, [
    ...[0, 1, 2].map((index) => buildFlowAlert("flow-ended", "a", index)),
    ...[0, 1].map((index) => buildFlowAlert("flow-ended", "b", index)),
    buildFlowAlert("flow-review", "a"),
  ]);

  await purser.restart();
  await waitUntil(purser.isOutboxEmpty);
  await purser.restart();

  expect(receiver.listAcceptedBodies().map(({ text }) => text)).toEqual([
    "flow-review a 0",
    "flow-ended a 0",
    "flow-ended b 0",
    "flow-ended a 1",
    "flow-ended b 1",
    "flow-ended a 2",
  ]);
});

test("overflow drops the oldest routine alerts of the agent that has the most", async () => {
  const receiver = await startReceiver();
  receiver.getResponse = () => [500];
  const purser = await startWithWebhooks([{ url: receiver.url }], { env: { PURSER_LOG_LEVEL: "error" } });
  await queueAlerts(purser, [
    ...Array(MAX_QUEUED_ALERTS - 1501).fill({ kind: "example", urgent: true, text: "Urgent" }),
    ...Array(500).fill(buildFlowAlert("flow-ended", "quiet")),
    ...Array(1000).fill(buildFlowAlert("flow-ended", "noisy")),
    buildFlowAlert("flow-review", "quiet"),
  ]);

  await purser.raiseAlerts([buildAlert("new")]);
  await waitUntil(() => purser.listAlerts("alerts-dropped").length === 1);

  const queues = await listQueueLengths(purser.worker.store.database);
  expect(Object.fromEntries(queues.map((queue) => [getQueueKey(queue), queue.alertCount]))).toMatchObject({
    "reviews quiet": 1,
    "notices quiet": 500,
    "notices noisy": 1000 - DELETE_BATCH_SIZE,
  });
});

test("a failing channel's overflow raises one alert, and its backlog is deleted with the channel", async () => {
  const receiver = await startReceiver();
  receiver.getResponse = () => [500];
  const purser = await startWithWebhooks([{ url: receiver.url }], { env: { PURSER_LOG_LEVEL: "error" } });
  await queueAlerts(purser, Array(MAX_QUEUED_ALERTS).fill(buildFlowAlert("flow-ended", "a")));

  await purser.raiseAlerts([buildAlert("new")]);
  await waitUntil(() => purser.listAlerts("alerts-dropped").length === 1);
  expect(await purser.worker.outbox.countPending()).toBe(MAX_QUEUED_ALERTS + 2 - DELETE_BATCH_SIZE);

  await purser.restart(() => writeSettings(purser.home));
  await waitUntil(purser.isOutboxEmpty);
});
