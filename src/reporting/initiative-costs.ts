import type { Initiative, InitiativeRecord } from "../contracts/initiatives/initiative";
import { toUsd } from "../lib/money";
import type { Summaries } from "./summaries/summaries";

const INITIATIVE_TAG = "initiative";
// Agents choose tag values freely, so one summary has rows for only the most expensive of them.
const MAX_SUMMARY_ROWS = 500;

/** Adds what is booked for the calls that are tagged `initiative=ID`. */
export async function addInitiativeCost(summaries: Summaries, initiative: Initiative): Promise<InitiativeRecord> {
  const query = summaries.buildQuery({ period: "all", tag: [[INITIATIVE_TAG, initiative.id]] });
  const { total } = await summaries.getSummary({ ...query, top: 1 });
  return { ...initiative, costUsd: toUsd(total.costNanos) };
}

export async function addInitiativeCosts(summaries: Summaries, initiatives: Initiative[]): Promise<InitiativeRecord[]> {
  if (initiatives.length === 0) return [];
  const query = summaries.buildQuery({ period: "all", by: `tag:${INITIATIVE_TAG}` });
  const { rows } = await summaries.getSummary({ ...query, top: MAX_SUMMARY_ROWS });
  const isComplete = !rows.some(({ isOthers }) => isOthers);
  const costsById = new Map(rows.map(({ name, costNanos }) => [name, costNanos]));
  const records: InitiativeRecord[] = [];
  for (const initiative of initiatives) {
    const costNanos = costsById.get(initiative.id);
    if (costNanos === undefined && !isComplete) records.push(await addInitiativeCost(summaries, initiative));
    else records.push({ ...initiative, costUsd: toUsd(costNanos ?? 0n) });
  }
  return records;
}
