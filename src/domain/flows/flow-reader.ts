import {
  FLOW_STATUSES,
  type FlowFilter,
  type FlowOverview,
  type FlowPage,
  type FlowRecord,
  WAIT_KINDS,
} from "../../contracts/flows/flow";
import type { Store } from "../../db/store";
import { hasErrorCode } from "../../lib/errors";
import type { FlowBudgets } from "./budgets";
import {
  limitRowIdsBySize,
  listFlowJson,
  listFlowKeysByOwner,
  listFlowRowIdsByState,
  listRowIdsByTimer,
} from "./flow-repository";
import { type FlowStore, parseFlow } from "./flow-store";
import { FLOW_TIMERS, getFlowState, LIVE_STATES } from "./flow-timers";
import { createCursor, parseRowId } from "./ids";

const ALL_STATES = [...FLOW_STATUSES.filter((status) => status !== "waiting"), ...WAIT_KINDS];
const STATE_GROUPS: Record<string, readonly string[]> = { live: LIVE_STATES, waiting: WAIT_KINDS };
const DEFAULT_PAGE_SIZE = 100;
const MAX_OVERVIEW_REVIEWS = 10;
// A page ends early at either limit, so that a listing cannot block the event loop and delay admissions.
const MAX_PAGE_BYTES = 256 * 1024;
const MAX_SCANNED_ROWS = 5000;
const SCAN_BATCH_SIZE = 500;

interface SearchResult {
  rowIds: number[];
  /** Set if the scan stopped at `MAX_SCANNED_ROWS`. */
  lastScannedRowId?: number;
}

function getMatchingStates({ status, waitKind }: FlowFilter): readonly string[] {
  const states = status === undefined ? ALL_STATES : STATE_GROUPS[status] ?? [status];
  return waitKind ? states.filter((state) => state === waitKind) : states;
}

/** Read-only queries over many flows. */
export class FlowReader {
  constructor(
    private readonly store: Store,
    private readonly flowStore: FlowStore,
    private readonly flowBudgets: FlowBudgets,
  ) {}

  findRecord(flowId: string): Promise<FlowRecord | undefined> {
    return this.store.read(() => {
      const flow = this.flowStore.find(flowId);
      return flow && this.flowBudgets.toFlowRecord(flow);
    });
  }

  /** Newest first, each with its cost. */
  async listFlows(filter: FlowFilter = {}): Promise<FlowPage> {
    const { store, flowBudgets } = this;
    const { limit = DEFAULT_PAGE_SIZE } = filter;
    // The extra row shows whether there is a next page.
    const { rowIds, lastScannedRowId } = await this.searchRowIds(filter, limit + 1);
    const pageRowIds = await limitRowIdsBySize(store.database, rowIds.slice(0, limit), MAX_PAGE_BYTES);
    const pageFlows = (await listFlowJson(store.database, pageRowIds)).map(parseFlow);
    const scanCursor = lastScannedRowId === undefined ? null : createCursor(lastScannedRowId);
    const next = pageRowIds.length < rowIds.length ? pageFlows.at(-1)!.flowId : scanCursor;

    // A flow may have changed its state since the search.
    const states = getMatchingStates(filter);
    const flows = pageFlows.filter((flow) => states.includes(getFlowState(flow)));
    if (flows.length === 0) return { flows: [], next };
    return store.read(() => {
      for (const { flowId } of flows) flowBudgets.prefetch(flowId);
      return { flows: flows.map((flow) => flowBudgets.toFlowRecord(flow)), next };
    });
  }

  /**
   * Excludes initiatives, which have their own digest. `needSomeone` has the oldest `human-review` waits, and is empty
   * if the database cannot be read, so that the status stays available.
   */
  async getOverview(): Promise<FlowOverview> {
    const { flowStore } = this;
    const live = FLOW_TIMERS.reduce((sum, timer) => sum + flowStore.countByTimer(timer), 0);
    const needSomeoneCount = flowStore.countByTimer("human-review");
    try {
      return { live, needSomeone: needSomeoneCount === 0 ? [] : await this.listOldestReviews(), needSomeoneCount };
    } catch (error) {
      if (!hasErrorCode(error, "storage_failed")) throw error;
      return { live, needSomeone: [], needSomeoneCount };
    }
  }

  private async listOldestReviews(): Promise<FlowOverview["needSomeone"]> {
    const { database } = this.store;
    const rowIds = await listRowIdsByTimer(database, "human-review", { limit: MAX_OVERVIEW_REVIEWS });
    return (await listFlowJson(database, rowIds))
      .map(parseFlow)
      .flatMap(({ flowId, controllerId, goal, waitJson, waitInstanceId }) =>
        waitJson?.kind === "human-review"
          ? [{ flowId, controllerId, goal, question: waitJson.question, waitInstanceId: waitInstanceId! }]
          : [],
      );
  }

  private async searchRowIds(filter: FlowFilter, limit: number): Promise<SearchResult> {
    const { database } = this.store;
    const { controllerId, ownerKey, before } = filter;
    const states = getMatchingStates(filter);
    let beforeRowId = before ? parseRowId(before) : Number.MAX_SAFE_INTEGER;
    if (ownerKey === undefined)
      return { rowIds: await listFlowRowIdsByState(database, states, { controllerId, beforeRowId, limit }) };

    const rowIds: number[] = [];
    for (let scannedRowCount = 0; scannedRowCount < MAX_SCANNED_ROWS; scannedRowCount += SCAN_BATCH_SIZE) {
      const rows = await listFlowKeysByOwner(database, ownerKey, { beforeRowId, limit: SCAN_BATCH_SIZE });
      for (const row of rows) {
        if (states.includes(row.state) && (controllerId ?? row.controllerId) === row.controllerId) rowIds.push(row.id);
        if (rowIds.length === limit) return { rowIds };
      }
      if (rows.length < SCAN_BATCH_SIZE) return { rowIds };
      beforeRowId = rows.at(-1)!.id;
    }
    return { rowIds, lastScannedRowId: beforeRowId };
  }
}
