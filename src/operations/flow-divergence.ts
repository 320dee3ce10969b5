// Compares each flow with its audit trail, and each initiative with its flow. Messages contain no private field.
import { createHash } from "node:crypto";
import { INITIATIVE_TRACKER } from "../contracts/common";
import type { Flow } from "../contracts/flows/flow";
import { flowStubSchema } from "../contracts/flows/responses";
import { storedInitiativeSchema } from "../contracts/initiatives/responses";
import type { Database } from "../db/database";
import { isSameWhenStored } from "../db/driver";
import { type FlowRow, listFlowRows } from "../domain/flows/flow-repository";
import { parseFlow, toFlowRow } from "../domain/flows/flow-store";
import { parseRowId } from "../domain/flows/ids";
import { getOpenQuestion } from "../domain/initiatives/edits";
import { getExpectedFlowStatus, getOwnerKey, getStoredInitiative } from "../domain/initiatives/initiative-store";
import { sanitizeLine } from "../lib/text";
import { type AuditTrail, listAuditedFlowIds, listAuditTrails, listExistingRowIds } from "./flow-divergence-repository";

export interface FlowVerification {
  flows: number;
  divergenceCount: number;
  /** One message for each divergent flow, up to `MAX_LISTED_DIVERGENCES`. */
  divergences: string[];
  /** Identifies the set of divergent flows. */
  fingerprint: string;
}

const MAX_LISTED_DIVERGENCES = 50;
const MAX_MESSAGE_LENGTH = 300;
const BATCH = { limit: 500, maxByteCount: 4 * 1024 * 1024 };
const INDEXED_COLUMNS = ["id", "controllerId", "ownerKey", "idempotencyKey", "state"] as const;

/** Returns undefined if `json` is not a flow. */
function parseStoredFlow(json: string): Flow | undefined {
  try {
    const flow = parseFlow(json);
    return flowStubSchema.safeParse(flow).success ? flow : undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

function describeMismatch(actual: Flow, expected: Partial<Flow>, source: string): string | undefined {
  const field = (Object.keys(expected) as (keyof Flow)[]).find(
    (name) => !isSameWhenStored(actual[name], expected[name]),
  );
  return field && `has ${field} ${JSON.stringify(actual[field])}, but ${source} has ${JSON.stringify(expected[field])}`;
}

function compareWithTrail(flow: Flow, trail: AuditTrail | undefined): string | undefined {
  if (!trail) return "has no audit events";
  if (trail.gapCount > 0) return "has an audit trail with a missing or altered event";
  const { toStatus, revision, currentStep, controllerId, seq } = trail;
  const expected = { status: toStatus as Flow["status"], revision, currentStep, controllerId, eventSeq: seq };
  return describeMismatch(flow, expected, "its audit trail");
}

function compareWithRow(flow: Flow, row: FlowRow): string | undefined {
  const expectedRow = toFlowRow(flow);
  const column = INDEXED_COLUMNS.find((name) => !isSameWhenStored(row[name], expectedRow[name]));
  return column && `is indexed under a different ${column} than its record has`;
}

function compareWithInitiative(flow: Flow): string | undefined {
  if (flow.controllerId !== INITIATIVE_TRACKER) return undefined;
  if (!storedInitiativeSchema.safeParse(flow.stateJson).success) return "does not contain a valid initiative";
  const initiative = getStoredInitiative(flow);
  const source = `initiative ${initiative.id}`;
  if (flow.goal !== initiative.title) return `has a goal that is not the title of ${source}`;
  const status = getExpectedFlowStatus(initiative);
  const expected = {
    ownerKey: getOwnerKey(initiative.id),
    status: status === "running" && getOpenQuestion(initiative) !== undefined ? "waiting" : status,
    currentStep: initiative.phases[initiative.currentPhaseIndex]?.id ?? null,
  } as const;
  return describeMismatch(flow, expected, source);
}

/** Yields every stored flow, with its first difference if it has one. */
async function* compareFlows(database: Database): AsyncGenerator<{ name: string; problem?: string }> {
  for (let afterRowId = 0, rows; (rows = await listFlowRows(database, { afterRowId, ...BATCH })).length > 0; ) {
    const flows = rows.map(({ json }) => parseStoredFlow(json));
    const flowIds = flows.flatMap((flow) => flow?.flowId ?? []);
    const trails = new Map((await listAuditTrails(database, flowIds)).map((trail) => [trail.flowId, trail]));
    for (const [index, row] of rows.entries()) {
      const flow = flows[index];
      const problem = flow
        ? compareWithTrail(flow, trails.get(flow.flowId)) ?? compareWithRow(flow, row) ?? compareWithInitiative(flow)
        : "is not a readable record";
      yield { name: flow?.flowId ?? `in row ${row.id}`, problem };
    }
    afterRowId = rows.at(-1)!.id;
  }
}

async function* findMissingFlowIds(database: Database): AsyncGenerator<string, void, undefined> {
  for (let after = "", flowIds; (flowIds = await listAuditedFlowIds(database, after, BATCH.limit)).length > 0; ) {
    const rowIds = new Set(await listExistingRowIds(database, flowIds.map(parseRowId)));
    yield* flowIds.filter((flowId) => !rowIds.has(parseRowId(flowId)));
    after = flowIds.at(-1)!;
  }
}

/** `database` must be a snapshot. It is read in batches, so memory does not grow with the number of flows. */
export async function verifyFlows(database: Database): Promise<FlowVerification> {
  const result = { flows: 0, divergenceCount: 0, divergences: [] as string[] };
  const hash = createHash("sha256");
  function addDivergence(name: string, problem: string): void {
    hash.update(`${name}\n`);
    if (++result.divergenceCount <= MAX_LISTED_DIVERGENCES)
      result.divergences.push(sanitizeLine(`Flow ${name} ${problem}.`, MAX_MESSAGE_LENGTH));
  }

  for await (const { name, problem } of compareFlows(database)) {
    result.flows++;
    if (problem) addDivergence(name, problem);
  }
  for await (const flowId of findMissingFlowIds(database)) addDivergence(flowId, "has audit events, but no record");
  return { ...result, fingerprint: hash.digest("hex") };
}
