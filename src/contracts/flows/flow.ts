import type { z } from "zod";
import { type FLOW_STATUSES, LIVE_STATUSES, type WAIT_KINDS } from "./constants";
import type { createFlowSchema, eventFilterSchema, flowFilterSchema, pruneSchema, replySchema } from "./requests";
import type * as responses from "./responses";

export * from "./constants";

export type FlowStatus = (typeof FLOW_STATUSES)[number];
export type WaitKind = (typeof WAIT_KINDS)[number];

export type FlowStateJson = Record<string, unknown>;

/** The fields of a flow that are visible to callers other than its controller and the admin. */
export type FlowStub = z.infer<typeof responses.flowStubSchema>;

/** A stored flow. Instances are never mutated, so they can be shared without copying. */
export interface Flow<FlowState = FlowStateJson> extends Omit<z.infer<typeof responses.flowSchema>, "stateJson"> {
  stateJson: FlowState;
}

/** A flow with its budget and cost. */
export interface FlowRecord<FlowState = FlowStateJson>
  extends Flow<FlowState>,
    z.infer<typeof responses.flowCostSchema> {}

export type Wait = NonNullable<Flow["waitJson"]>;
export type NotifyPolicy = Flow["notifyPolicy"];

/** The event that ended a flow's latest wait. */
export type Wake = NonNullable<Flow["wake"]>;
export type Verdict = NonNullable<Wake["verdict"]>;

/** The cap that refused a parked flow's call, and the requested top-up. */
export type BudgetRequest = NonNullable<Flow["budgetRequest"]>;

export type PruneResult = z.infer<typeof responses.pruneResultSchema>;
export type PruneRequest = z.infer<typeof pruneSchema>;
export type FlowPage = z.infer<typeof responses.flowPageSchema>;
export type EventPage = z.infer<typeof responses.eventPageSchema>;
export type FlowEvent = EventPage["events"][number];
export type FlowOperation = FlowEvent["op"];
export type FlowOverview = z.infer<typeof responses.flowOverviewSchema>;

export interface NewFlow<FlowState = FlowStateJson> extends Omit<z.infer<typeof createFlowSchema>, "stateJson"> {
  stateJson?: FlowState;
}

export type FlowFilter = Partial<z.infer<typeof flowFilterSchema>>;
export type EventFilter = Partial<z.infer<typeof eventFilterSchema>>;

/** A message that a bridge forwards from a channel that Purser does not poll. */
export type BridgedReply = z.infer<typeof replySchema>;

export const isLive = ({ status }: FlowStub): boolean => (LIVE_STATUSES as readonly string[]).includes(status);

export const toFlowStub = ({ flowId, status, revision }: FlowStub): FlowStub => ({ flowId, status, revision });
