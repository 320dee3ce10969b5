import { PurserClient } from "../../src/client";
import { ADMIN_TOKEN, MODEL_M } from "../support/api";
import { startPurser } from "../support/purser";

export const createClient = (purser, token = ADMIN_TOKEN) =>
  new PurserClient({ url: purser.worker.url, token, retryForMs: 0 });

/** Creates a flow that waits for a review. */
export async function createReviewFlow(
  client: PurserClient,
  { goal = "Publish the post", question = "Is it ready?", details = "The draft", step = "review" } = {},
) {
  const flow = await client.flows.create({
    ownerKey: "blog",
    idempotencyKey: goal,
    goal,
    budgetUsd: 2,
    stateJson: { details },
  });
  return client.flows.wait(await client.flows.start(flow, step), { kind: "human-review", question, details });
}

/** Starts a worker with data on every screen. `text` is in every field that a user or an agent can write. */
export async function startWithSampleData(text = "Sample") {
  const purser = await startPurser({ dailyCapUsd: 10, points: [MODEL_M, { ...MODEL_M, modelId: text }] });
  const scout = await purser.addAgent("scout", { tags: { team: text }, allowedModels: ["m", text] });
  await purser.apply({ action: "caps-adjust", scope: `tag:team=${text}`, dailyCapUsd: 9 });
  await scout.spendUsd(8.5, { modelId: text });
  await scout.reserveUsd(5, { modelId: text });
  const flow = await createReviewFlow(createClient(purser, scout.token), {
    goal: text,
    question: text,
    details: text,
    step: text,
  });
  await createClient(purser).initiatives.create({
    id: "launch",
    title: text,
    description: text,
    phases: [{ id: "first", name: text, summary: text, status: "in-progress" }],
    needsUser: true,
    needsUserReason: text,
    blockers: [text],
    links: [{ type: "doc", label: text, url: "javascript:alert(1)" }],
  });
  await purser.post("/routing-spend/freeze", { scope: "agent:scout", reason: text });
  return { purser, flowId: flow.flowId };
}

/** Every screen and tab that a viewer can open. */
export const listViewerViews = (flowId: string) => [
  "overview",
  ...["by=model", "tab=calls", "tab=insights&period=today", "tab=reconciliation"].map((query) => `spend?${query}`),
  ...["budgets", "budgets?tab=agents", "flows", `flows?id=${flowId}`, "initiatives", "prices"],
];

export const listOperatorViews = (flowId: string) => [
  ...listViewerViews(flowId),
  "activity",
  "activity?tab=refusals",
  "activity?tab=audit",
];
