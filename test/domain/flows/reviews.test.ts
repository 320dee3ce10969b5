import { expect, test } from "vitest";
import { PurserClient } from "../../../src/client";
import { waitUntil } from "../../support/helpers";
import { runCli } from "../../support/processes";
import { createReviewWait, startFlows } from "./support";

const MAX_DETAILS = "draft\0\n€".padEnd(256 * 1024 - 2, "x");

test("details are returned with their flow, and are absent from lists, events, alerts and logs", async () => {
  const { purser, scout, other, admin } = await startFlows();
  const flow = await scout.createWaiting(createReviewWait({ details: MAX_DETAILS }));
  await purser.restart();

  expect(await scout.read(flow)).toMatchObject({ waitJson: { details: MAX_DETAILS }, detailsBytes: 256 * 1024 });
  const paths = ["/flows", "/flows/waiting", "/flows/events", "/status", `/flows/${flow.flowId}?details=false`];
  const bodies = await Promise.all(paths.map(async (path) => (await admin.get(path)).body));
  expect(JSON.stringify([bodies, await other.read(flow), purser.alerts, purser.logLines])).not.toContain("xxxxxxxx");
});

test("details count in the storage quota until the review ends", async () => {
  const { purser, scout, admin } = await startFlows();
  const getUsedBytes = () => purser.worker.flowStore.storageMeter.getUsedBytes("scout");
  const { flowId, waitInstanceId } = await scout.createWaiting(createReviewWait({ details: MAX_DETAILS }));
  expect(getUsedBytes()).toBeGreaterThan(256 * 1024);

  await admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" });
  expect(getUsedBytes()).toBeLessThan(4096);
  expect(await purser.worker.store.database.selectFrom("reviewDetails").selectAll().execute()).toEqual([]);
});

test("details of one byte more than 256 KiB are rejected", async () => {
  const { scout } = await startFlows();
  const waitJson = createReviewWait({ details: `${MAX_DETAILS}x` });
  const response = await scout.tryChange(await scout.createRunning(), "wait", { waitJson });
  expect(response).toMatchObject({ status: 422, body: { field: "waitJson.details" } });
});

test("the CLI shows the details of step.waitForReview, which returns the CLI's comment", async () => {
  const { purser, scout } = await startFlows();
  const { flows } = new PurserClient({ url: purser.worker.url, token: scout.token });
  const outcome = flows.run({ ownerKey: "blog", idempotencyKey: "post", goal: "Publish" }, (step) =>
    step.waitForReview("review", { question: "Publish it?", details: `Line 1\n\x1b[2JLine 2\n${"x".repeat(20_000)}` }),
  );
  const { flowId } = await waitUntil(async () => (await scout.get("/flows/waiting")).body.flows[0]);

  expect((await runCli(purser, ["flows", "show", flowId])).stdout).toContain("Details\nLine 1\n [2JLine 2\nxxx");
  await runCli(purser, ["flows", "reject", flowId, "--comment", "Too long"]);
  expect(await outcome).toEqual({ verdict: "rejected", comment: "Too long", by: "admin" });
});
