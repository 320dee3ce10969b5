import type { FlowChangeName } from "../../../contracts/flows/requests";
import type { NewInitiative } from "../../../contracts/initiatives/initiative";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../../lib/clock";

export interface SampleFlow {
  ageMs: number;
  agent: string;
  goal: string;
  steps: string[];
  /** The change after the last step. Without one, the flow is still running. */
  lastChange?: [name: FlowChangeName, body: object];
}

const waitForReview = (question: string): SampleFlow["lastChange"] => [
  "wait",
  { waitJson: { kind: "human-review", question } },
];

// prettier-ignore
export const listSampleFlows = (now: number): SampleFlow[] => [
  { ageMs: 12 * DAY_MS, agent: "researcher", goal: "Compare competitors' pricing pages", steps: ["collect", "compare", "summarize"], lastChange: ["finish", { result: { pageCount: 14 } }] },
  { ageMs: 6 * DAY_MS, agent: "coder", goal: "Upgrade the billing service to Node.js 20", steps: ["plan", "edit", "test"], lastChange: ["finish", { result: { pullRequest: 412 } }] },
  { ageMs: 3 * DAY_MS, agent: "coder", goal: "Fix the flaky checkout test", steps: ["reproduce", "edit", "test"], lastChange: ["fail", { failureReason: "The test still fails in 2 of 50 runs." }] },
  { ageMs: 2 * DAY_MS, agent: "triage", goal: "Send the weekly bug report", steps: ["collect"], lastChange: ["wait", { waitJson: { kind: "scheduled-tick", dueAt: now + 2 * DAY_MS } }] },
  { ageMs: 20 * HOUR_MS, agent: "writer", goal: "Publish the monthly product update", steps: ["outline", "draft", "edit"], lastChange: waitForReview("The post is ready, at 1,140 words. Publish it?") },
  { ageMs: 3 * HOUR_MS, agent: "support", goal: "Resolve ticket 4821 from Globex", steps: ["read-history", "draft-reply"], lastChange: waitForReview("Globex was charged twice. Refund $240?") },
  { ageMs: 10 * MINUTE_MS, agent: "coder", goal: "Add rate limits to the export endpoint", steps: ["plan", "edit"] },
];

const buildPhases = (names: string[], doneCount: number): NewInitiative["phases"] =>
  names.map((name, index) => ({
    id: `phase-${index + 1}`,
    name,
    status: index < doneCount ? "done" : index === doneCount ? "in-progress" : undefined,
  }));

export const SAMPLE_INITIATIVES: readonly { ageMs: number; initiative: NewInitiative }[] = [
  {
    ageMs: 18 * DAY_MS,
    initiative: {
      id: "docs-refresh",
      title: "Refresh the help center",
      description: "Rewrite the 40 most read articles for the new interface.",
      phases: buildPhases(["Audit", "Rewrite", "Publish"], 1),
    },
  },
  {
    ageMs: 4 * DAY_MS,
    initiative: {
      id: "support-rollout",
      title: "Roll out the support agent",
      description: "Let it answer first-line tickets for every customer.",
      phases: buildPhases(["Pilot with Acme", "Evaluate the answers", "Five customers", "Everyone"], 2),
      needsUser: true,
      needsUserReason: "Decide whether it may refund up to $50 without a review.",
    },
  },
  {
    ageMs: 30 * HOUR_MS,
    initiative: {
      id: "cheaper-models",
      title: "Move simple tickets to a cheaper model",
      description: "Target: 30% less support spend, with the same answer quality.",
      phases: buildPhases(["Build a test set", "Compare models", "Switch"], 1),
      blockers: ["The test set needs 50 more billing tickets."],
    },
  },
];
