import assert from "node:assert/strict";
import { ADMIN_CALLER } from "../../src/domain/auth/agents";
import { applyFlowOperation } from "./flow-model";
import { didSucceed } from "./spend-steps";
import { AGENTS } from "./simulation";

// Repeated entries are chosen more often.
const OPERATIONS = [
  "start",
  "start",
  "start",
  "wait",
  "wait",
  "wait",
  "resume",
  "resume",
  "state",
  "finish",
  "fail",
  "cancel-request",
  "cancel",
];

export const flowSteps = {
  async createFlow(simulation) {
    const [agent, idempotencyKey] = [simulation.random.pick(AGENTS), String(simulation.random.nextInteger(30))];
    const { flow, created } = await simulation.worker.flowRegistry.create(simulation.callers[agent], {
      ownerKey: "o",
      idempotencyKey,
      goal: "g",
    });
    const existingFlow = simulation.flows.find(
      (candidate) => candidate.agent === agent && candidate.idempotencyKey === idempotencyKey,
    );
    assert.equal(created ? undefined : flow.flowId, existingFlow?.flowId, "the flow that idempotencyKey identifies");
    if (created)
      simulation.flows.push({ flowId: flow.flowId, agent, idempotencyKey, status: "queued", revision: flow.revision });
  },

  async changeFlow(simulation) {
    const { random, spendModel } = simulation;
    const flow = random.pick(simulation.flows.slice(-4));
    if (!flow) return;
    const operation = random.pick(OPERATIONS);
    const fields = {
      start: { currentStep: "step" },
      wait: {
        waitJson: random.chooseOneIn(3)
          ? { kind: "human-review", question: "Continue?" }
          : { kind: "scheduled-tick", dueAt: spendModel.now + 1 + random.nextInteger(1_800_000) },
      },
      resume: { waitInstanceId: flow.waitInstanceId ?? "none" },
      state: { statePatch: { n: 1 } },
      fail: { failureReason: "no" },
    }[operation];
    const request =
      operation === "cancel-request"
        ? {}
        : { expectedRevision: flow.revision - Number(random.chooseOneIn(8)), ...fields };

    const changePromise = simulation.worker.flowRegistry.change(
      operation === "resume" ? ADMIN_CALLER : simulation.callers[flow.agent],
      flow.flowId,
      operation,
      request,
    );
    const isApplied = await didSucceed(changePromise);
    assert.equal(
      isApplied,
      applyFlowOperation(flow, operation, request),
      `whether ${operation} applies to ${JSON.stringify(flow)}`,
    );
    if (isApplied && operation === "wait") flow.waitInstanceId = (await changePromise).waitInstanceId;
  },
};
