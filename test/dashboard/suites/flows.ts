import { expect, test } from "vitest";
import { startPurser } from "../../support/purser";
import {
  clickButton,
  clickLink,
  confirmPlan,
  fillField,
  openDashboard,
  readTable,
  showView,
  submitDialog,
  waitForText,
} from "../dashboard-fixture";
import { createClient, createReviewFlow } from "../sample-data";

test("a review is approved with a comment, and the flow shows its steps and timeline", async () => {
  const purser = await startPurser();
  const client = createClient(purser);
  const pendingReview = client.flows.run(
    { ownerKey: "blog", idempotencyKey: "post", goal: "Publish the post" },
    async (step) => {
      const details = await step.run("draft", () => "The whole draft");
      return step.waitForReview("review", { question: "Is it ready?", details });
    },
  );
  await client.flows.events({ wait: 10 });
  const page = await openDashboard(purser, "flows");
  await clickLink(page, "Publish the post");
  await waitForText(page, "The whole draft");
  expect((await readTable(page, "Steps"))[0].slice(0, 2)).toEqual(["draft", "Succeeded"]);

  await clickButton(page, "Approve");
  await fillField(page, "Comment", "Shorten the title");
  await submitDialog(page, "Approve");
  expect(await pendingReview).toMatchObject({ verdict: "approved", comment: "Shorten the title" });
  await waitForText(page.locator(".timeline"), "Resumed");
});

test("a review is rejected, a flow is cancelled, and a failed flow is retried", async () => {
  const purser = await startPurser();
  const { flows } = createClient(purser);
  const [rejected, cancelled] = [
    await createReviewFlow(createClient(purser), { goal: "a" }),
    await createReviewFlow(createClient(purser), { goal: "b" }),
  ];
  const page = await openDashboard(purser, `flows?id=${cancelled.flowId}`);
  await clickButton(page, "Cancel flow");
  await submitDialog(page, "Stop flow");
  expect((await flows.get(cancelled.flowId)).cancelRequestedAt).not.toBeNull();

  await showView(page, `flows?id=${rejected.flowId}`);
  await clickButton(page, "Reject");
  await submitDialog(page, "Reject");
  const wokenFlow = await flows.get(rejected.flowId);
  expect(wokenFlow.wake.verdict).toBe("rejected");

  await flows.fail(wokenFlow, "The draft was rejected");
  await clickButton(page, "Retry");
  await waitForText(page, "Retry of");
  expect(page.url()).toContain((await flows.get(rejected.flowId)).successorId);
});

test("approving a flow that has exhausted its budget takes the plan and the PIN", async () => {
  const purser = await startPurser();
  const { flows } = createClient(purser);
  const { flowId } = await flows.start(
    await flows.create({ ownerKey: "o", idempotencyKey: "k", goal: "g", budgetUsd: 1 }),
    "work",
  );
  await purser.reserveUsd(2, { flowId });
  const page = await openDashboard(purser, `flows?id=${flowId}`);
  await clickButton(page, "Approve");
  await clickButton(page.getByRole("dialog"), "Approve");
  expect(await confirmPlan(page)).toContain("Top up");
  expect((await flows.get(flowId)).status).toBe("running");
});
