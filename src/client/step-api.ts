import { randomUUID } from "node:crypto";
import type { Wait } from "../contracts/flows/flow";
import type { StepExecutor } from "./step-executor";
import type { CallbackOptions, ReplyOutcome, ReviewOutcome, Step } from "./step-types";

/** Translates each method of `Step` for the executor. The methods need no `this`, so they can be destructured. */
export function createStepApi(executor: StepExecutor, workerUrl: string): Step {
  const { flowId } = executor.lease.flow;

  function waitForCallback(name: string, { send, correlationId = randomUUID(), ...fields }: CallbackOptions): unknown {
    const kind = "expectedAgentId" in fields ? "cross-agent-callback" : "external-call";
    const request = { op: "wait", wait: { kind, ...fields, correlationId } as Wait } as const;
    const url = `${workerUrl}/flows/${flowId}/resume-via-callback`;
    // After a restart, the open wait has the id that the earlier run generated.
    return executor.runWait(
      name,
      "callback",
      request,
      send && ((context, openId) => send({ ...context, correlationId: openId!, url })),
    );
  }

  return {
    flowId,
    run: executor.runStep.bind(executor) as Step["run"],
    sleep: (name, duration) =>
      executor.runWait(
        name,
        "sleep",
        duration instanceof Date
          ? { op: "wait", wait: { kind: "scheduled-tick", dueAt: duration.getTime() } }
          : { op: "sleep", durationMs: Math.max(0, Math.ceil(duration)) },
      ) as Promise<void>,
    waitForReview: (name, options) =>
      executor.runWait(name, "review", {
        op: "wait",
        wait: { kind: "human-review", ...options },
      }) as Promise<ReviewOutcome>,
    waitForReply: (name, { send, ...address }) =>
      executor.runWait(
        name,
        "reply",
        { op: "wait", wait: { kind: "reply", ...address } },
        send,
      ) as Promise<ReplyOutcome>,
    waitForCallback: waitForCallback as Step["waitForCallback"],
  };
}
