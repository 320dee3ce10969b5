import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { redactAlert } from "../../../src/domain/alerts/alert-redaction";
import { insertAlert } from "../../../src/domain/alerts/outbox-repository";
import { ADMIN_TOKEN } from "../../support/api";
import { waitUntil } from "../../support/helpers";
import { buildAlert, startWithWebhooks } from "./fixture";
import { startReceiver } from "./receiver";

async function startWithWebhook(format = "json") {
  const receiver = await startReceiver();
  return { receiver, purser: await startWithWebhooks([{ url: receiver.url, format }]) };
}

test("a JSON webhook receives one object per alert, with secrets redacted from text and fields", async () => {
  const { purser, receiver } = await startWithWebhook();

  await purser.raiseAlerts(["<!channel> & co", ADMIN_TOKEN].map(buildAlert));
  await waitUntil(purser.isOutboxEmpty);

  const common = { kind: "job-recovered", urgent: false, raisedAt: purser.clock.now() };
  expect(receiver.listAcceptedBodies()).toEqual([
    { ...common, id: 1, text: "✅ The job <!channel> & co has recovered.", fields: { job: "<!channel> & co" } },
    { ...common, id: 2, text: "✅ The job [secret] has recovered.", fields: { job: "[secret]" } },
  ]);
});

test("a secret with JSON escape characters is redacted from nested values and keys", () => {
  const secret = 'key-"with"\\escapes';
  const fields = { rows: [{ [secret]: `a ${secret}`, costUsd: 1.5, reason: null }] };

  const redacted = redactAlert({ id: 1, raisedAt: 0, kind: "example", urgent: false, text: "", fields }, [secret]);

  expect(redacted.fields).toEqual({ rows: [{ "[secret]": "a [secret]", costUsd: 1.5, reason: null }] });
});

test("fields contain no private flow data that the text omits", async () => {
  const { purser, receiver } = await startWithWebhook();
  const waits = [
    { kind: "human-review", question: "PRIVATE_question", reviewerId: "PRIVATE_reviewer" },
    { kind: "reply", channel: "PRIVATE_channel", threadId: "PRIVATE_thread", peer: "PRIVATE_peer" },
    { kind: "external-call", serviceId: "PRIVATE_service", correlationId: "PRIVATE_correlationId0123456789" },
  ];
  for (const waitJson of waits) {
    let { body: flow } = await purser.post("/flows", {
      idempotencyKey: randomUUID(),
      ownerKey: "PRIVATE_owner",
      goal: "PRIVATE_goal",
      stateJson: { value: "PRIVATE_state" },
      notifyPolicy: { kind: "on-wait-and-terminal" },
    });
    const bodiesByOperation = {
      start: { currentStep: "work" },
      wait: { waitJson },
      fail: { failureReason: "PRIVATE_reason", result: "PRIVATE_result" },
    };
    for (const [operation, body] of Object.entries(bodiesByOperation))
      flow = (await purser.post(`/flows/${flow.flowId}/${operation}`, { expectedRevision: flow.revision, ...body }))
        .body;
    expect(flow.status).toBe("failed");
  }
  await waitUntil(purser.isOutboxEmpty);

  const bodies = receiver.listAcceptedBodies();
  expect(bodies).toHaveLength(6);
  expect(JSON.stringify(bodies)).not.toMatch(/PRIVATE_(state|correlationId)/);
  for (const { text, fields } of bodies)
    for (const value of JSON.stringify(fields).match(/PRIVATE_\w+/g)) expect(text).toContain(value);
});

test("an alert that was queued in format 1 is delivered without fields", async () => {
  const { purser, receiver } = await startWithWebhook();
  const alert = { kind: "cap-80", urgent: false, text: "80% reached" };

  await purser.worker.store.write((transaction) => insertAlert(transaction, alert, 1000));
  await purser.restart();
  await waitUntil(purser.isOutboxEmpty);

  expect(receiver.listAcceptedBodies()).toEqual([{ ...alert, id: 1, raisedAt: 1000 }]);
});

test("credentials in a webhook URL are sent as basic authentication", async () => {
  const receiver = await startReceiver();
  const purser = await startWithWebhooks([{ url: receiver.url.replace("//", "//me:p%40ss@") }]);

  await purser.raiseAlerts([buildAlert("backup")]);
  await waitUntil(purser.isOutboxEmpty);

  expect(receiver.requests[0].headers.authorization).toBe(`Basic ${btoa("me:p@ss")}`);
});

test("a Slack webhook receives a backlog as one escaped, redacted message", async () => {
  const { purser, receiver } = await startWithWebhook("slack");

  await purser.raiseAlerts(["<!channel> & co", ADMIN_TOKEN].map(buildAlert));
  await waitUntil(purser.isOutboxEmpty);

  const text =
    "📬 2 alerts\n\n✅ The job &lt;!channel&gt; &amp; co has recovered.\n\n✅ The job [secret] has recovered.";
  expect(receiver.listAcceptedBodies()).toEqual([{ text, mrkdwn: false }]);
});

test("a delivery is not retried before Retry-After", async () => {
  const { purser, receiver } = await startWithWebhook();
  const retryAt = purser.clock.now() + 20_000;
  receiver.getResponse = () => (purser.clock.now() < retryAt ? [429, { "retry-after": "20" }] : [200]);

  await purser.raiseAlerts([buildAlert("backup")]);
  await waitUntil(() => receiver.requests.length > 0);
  await purser.advanceClockUntil(purser.isOutboxEmpty, 2000);

  expect(receiver.requests.map(({ status }) => status)).toEqual([429, 200]);
});

test("an alert with rejected content is retried once without fields, and then skipped", async () => {
  const { purser, receiver } = await startWithWebhook();
  receiver.getResponse = ({ text }) => [text.includes("rejected") ? 422 : 200];

  await purser.raiseAlerts(["rejected", "accepted"].map(buildAlert));
  await waitUntil(purser.isOutboxEmpty);

  expect(receiver.requests.map(({ status, body }) => [status, body.fields])).toEqual([
    [422, { job: "rejected" }],
    [422, undefined],
    [200, { job: "accepted" }],
  ]);
});

test("POST /alerts/test reports delivery to a webhook", async () => {
  const { purser } = await startWithWebhook();

  expect((await purser.post("/alerts/test")).body).toEqual({ delivered: true });
});
