import { INITIATIVE_TRACKER } from "../../contracts/common";
import { type Flow, type FlowStatus, isLive } from "../../contracts/flows/flow";
import type { Initiative, InitiativeStatus } from "../../contracts/initiatives/initiative";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { iterateWithYield } from "../../lib/iterate-with-yield";
import type { FlowQuotas } from "../flows/flow-quotas";
import { listFlowJson } from "../flows/flow-repository";
import { type FlowStateMachine, validateStateSize } from "../flows/flow-state-machine";
import { parseFlow } from "../flows/flow-store";
import { getOpenQuestion } from "./edits";
import { findLatestInitiativeFlowJson, listInitiativeRowIds } from "./initiative-repository";

// Keeps `waitJson` within its size limit even if every character is a six-byte JSON escape.
const MAX_QUESTION_CHARACTERS = 1300;
// Bounds the data that one query returns, since an initiative can be as large as any `stateJson`.
const READ_BATCH_SIZE = 25;

const FLOW_STATUS_BY_INITIATIVE_STATUS: Record<InitiativeStatus, FlowStatus> = {
  active: "running",
  completed: "succeeded",
  archived: "cancelled",
  abandoned: "failed",
};

/** `_removed` marks a tombstone. */
export type StoredInitiative = Initiative & { _removed?: true };

export const getStoredInitiative = (flow: Flow): StoredInitiative => flow.stateJson as unknown as StoredInitiative;

export const getExpectedFlowStatus = (initiative: StoredInitiative): FlowStatus =>
  initiative._removed ? "cancelled" : FLOW_STATUS_BY_INITIATIVE_STATUS[initiative.status];

export const getOwnerKey = (initiativeId: string): string => `initiative:${initiativeId}`;

/** The first flow of an initiative has the key `initiative:ID`, and its successors `initiative:ID:2` and so on. */
function getNextIdempotencyKey(ownerKey: string, latestFlow: Flow | undefined): string {
  return latestFlow ? `${ownerKey}:${Number(latestFlow.idempotencyKey.split(":")[2] ?? 1) + 1}` : ownerKey;
}

/** Stores each initiative in the `stateJson` of a flow, and keeps the flow's status and step in sync with it. */
export class InitiativeStore {
  constructor(
    private readonly store: Store,
    private readonly flowStateMachine: FlowStateMachine,
    private readonly flowQuotas: FlowQuotas,
  ) {}

  /** The result may be a tombstone. */
  findLatestFlow(transaction: Transaction, initiativeId: string): Flow | undefined {
    return transaction.query((database) => this.readLatestFlow(initiativeId, database));
  }

  /** Like `findLatestFlow`, for use outside an operation. */
  async readLatestFlow(initiativeId: string, database = this.store.database): Promise<Flow | undefined> {
    const json = await findLatestInitiativeFlowJson(database, getOwnerKey(initiativeId));
    return json === undefined ? undefined : parseFlow(json);
  }

  /** Lazily yields the latest version of each initiative. `onlyLive` skips those whose flow has ended. */
  async *iterateLatest(options: { onlyLive: boolean }): AsyncGenerator<StoredInitiative> {
    const { database } = this.store;
    const rowIds = await listInitiativeRowIds(database, options);
    const batches = Array.from({ length: Math.ceil(rowIds.length / READ_BATCH_SIZE) }, (_, index) =>
      rowIds.slice(index * READ_BATCH_SIZE, (index + 1) * READ_BATCH_SIZE),
    );
    for await (const batch of iterateWithYield(batches))
      for (const json of await listFlowJson(database, batch)) yield getStoredInitiative(parseFlow(json));
  }

  /** A terminal flow is immutable, so a successor is created for it. Quotas apply only to a new live flow. */
  save(
    transaction: Transaction,
    initiative: StoredInitiative,
    latestFlow: Flow | undefined,
    { enforceQuotas = true } = {},
  ): void {
    // Validated with `_removed`, so that an initiative at the size limit can still be removed.
    validateStateSize({ ...initiative, _removed: true }, "initiative");
    const status = getExpectedFlowStatus(initiative);
    const content = { stateJson: { ...initiative }, goal: initiative.title };
    let flow: Flow;
    if (latestFlow && isLive(latestFlow)) {
      flow = this.flowStateMachine.applyTransition(transaction, "state", latestFlow, content);
    } else {
      if (enforceQuotas && status === "running") this.flowQuotas.admitCreate(transaction, INITIATIVE_TRACKER);
      const ownerKey = getOwnerKey(initiative.id);
      const idempotencyKey = getNextIdempotencyKey(ownerKey, latestFlow);
      flow = this.flowStateMachine.create(transaction, INITIATIVE_TRACKER, { ownerKey, idempotencyKey, ...content });
    }
    this.syncFlow(transaction, flow, initiative, status);
  }

  private syncFlow(transaction: Transaction, flow: Flow, initiative: Initiative, targetStatus: FlowStatus): void {
    const stateMachine = this.flowStateMachine;
    const currentStep = initiative.phases[initiative.currentPhaseIndex]!.id;
    const question =
      targetStatus === "running" ? getOpenQuestion(initiative)?.slice(0, MAX_QUESTION_CHARACTERS) : undefined;
    if (flow.waitJson?.kind === "human-review") {
      if (flow.waitJson.question === question && flow.currentStep === currentStep) return;
      flow = stateMachine.resume(transaction, flow, { by: INITIATIVE_TRACKER });
    }
    if (flow.currentStep !== currentStep)
      flow = stateMachine.applyTransition(transaction, "start", flow, { currentStep });

    if (question !== undefined) {
      stateMachine.startWait(transaction, flow, { kind: "human-review", question });
    } else if (targetStatus === "succeeded") {
      stateMachine.applyTransition(transaction, "finish", flow);
    } else if (targetStatus === "failed") {
      stateMachine.applyTransition(transaction, "fail", flow, { failureReason: "The initiative was abandoned." });
    } else if (targetStatus === "cancelled") {
      flow = stateMachine.requestCancel(transaction, flow, INITIATIVE_TRACKER);
      stateMachine.applyTransition(transaction, "cancel", flow);
    }
  }
}
