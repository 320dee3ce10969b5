// `startPurser` applies `assertAlertMatchesSchema` to the alerts of every test. This file covers the webhook bodies.
import { expect, test } from "vitest";
import { assertAlertMatchesSchema } from "../../support/alert-schemas";
import { PIN } from "../../support/api";
import { waitUntil } from "../../support/helpers";
import { startWithWebhooks } from "./fixture";
import { startReceiver } from "./receiver";

test("the fields that a JSON webhook receives match ALERT_SCHEMAS", async () => {
  const receiver = await startReceiver();
  const purser = await startWithWebhooks([{ url: receiver.url }], { bare: false });

  await purser.addAgent("scout");
  await purser.call("DELETE", "/routing-spend/agents/scout");
  await purser.worker.pin.set("222222", PIN, "cli");
  await purser.post("/alerts/test");
  await waitUntil(purser.isOutboxEmpty);

  const bodies = receiver.listAcceptedBodies();
  expect(new Set(bodies.map(({ kind }) => kind))).toEqual(
    new Set(["plan-committed", "agent-revoke", "pin-change", "test"]),
  );
  bodies.forEach(assertAlertMatchesSchema);
});

test.each([
  [{ kind: "unknown", fields: {} }, "no schema"],
  [{ kind: "job-recovered", fields: {} }, "Invalid fields"],
  [{ kind: "job-recovered", fields: { job: "backup", extra: 1 } }, "Undeclared fields"],
])("the schema check rejects %j", (alert, expectedMessage) => {
  expect(() => assertAlertMatchesSchema(alert)).toThrow(expectedMessage);
});
