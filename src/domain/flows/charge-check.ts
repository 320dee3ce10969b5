import { ADMIN } from "../../contracts/common";
import type { Flow } from "../../contracts/flows/flow";

/** Returns the reason that `agent` may not charge a call to `flow`, or undefined if it may. */
export function getChargeProblem(flow: Flow | undefined, agent: string): string | undefined {
  if (!flow || (agent !== ADMIN && agent !== flow.controllerId)) return `${agent} has no flow with that id`;
  if (flow.budgetRequest?.scope)
    return `it is waiting for a top-up or a reset of the cap of ${flow.budgetRequest.scope}`;
  if (flow.budgetRequest) return "it is at its budget, and is waiting for the operator to top it up";
  if (flow.status !== "running") return `it is ${flow.status}, and can spend only while running`;
  return flow.cancelRequestedAt === null ? undefined : "it was asked to cancel";
}
