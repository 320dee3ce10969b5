import { sql } from "kysely";
import type { Database } from "../../db/database";
import type { Queryable } from "../../db/queryable";
import type { Transaction } from "../../db/transaction";
import { findCallById } from "../../domain/spend/calls-repository";
import { HOUR_MS } from "../../lib/clock";
import type { Bill } from "../../providers/billing-api";
import { buildBookingsSource, getPendingBookingIds, selectRows } from "../summaries/rollup-repository";

/** A settled call whose billed cost can be looked up by `providerId`. */
export interface CorrectionCandidate {
  callId: number;
  providerId: string;
  bookedAt: number;
}

export interface CorrectionCandidateQuery {
  doors: string[];
  afterBookingId: number;
  since: number;
  limit: number;
}

export interface CorrectionCandidateBatch {
  candidates: CorrectionCandidate[];
  lastBookingId: number;
}

/** The progress of an account's per-call cost lookups. */
export interface LookupState {
  afterBookingId: number;
  /** Calls of which the provider had no record yet. */
  pending: CorrectionCandidate[];
  /** Calls whose billed cost differs from their booking. */
  known: (CorrectionCandidate & { trueUsd: number })[];
}

/** Stored as JSON for each billing account. */
export interface AccountState {
  checkedAt?: number;
  error?: string;
  bills: Bill[];
  lookups: LookupState;
}

export interface HourlyAmount {
  hourStart: number;
  nanos: bigint;
}

export function getAccountState({ tables }: Queryable, accountId: string): AccountState {
  const json = tables.reconciliations.find(accountId)?.json;
  return json
    ? (JSON.parse(json) as AccountState)
    : { bills: [], lookups: { afterBookingId: 0, pending: [], known: [] } };
}

export function updateAccountState(transaction: Transaction, accountId: string, changes: Partial<AccountState>): void {
  const json = JSON.stringify({ ...getAccountState(transaction, accountId), ...changes });
  transaction.put("reconciliations", { account: accountId, json });
}

/** Returns the ids of the deleted accounts. */
export function deleteAccountStatesExcept(transaction: Transaction, accountIds: string[]): string[] {
  const deletedIds = transaction.tables.reconciliations
    .listLoaded()
    .map(({ account }) => account)
    .filter((account) => !accountIds.includes(account));
  for (const account of deletedIds) transaction.delete("reconciliations", { account });
  return deletedIds;
}

export async function findFirstPriceApprovalTime(database: Database, doorNames: string[]): Promise<number | undefined> {
  const row = await database
    .selectFrom("pricePoints")
    .select("approvedAt")
    .where("door", "in", doorNames)
    .orderBy("id")
    .limit(1)
    .executeTakeFirst();
  return row?.approvedAt;
}

/** Returns each open hold of `doorNames` with the hour of its admission. */
export function listOpenHoldAmounts(queryable: Queryable, doorNames: string[]): HourlyAmount[] {
  const holds = queryable.tables.openHolds.listLoaded();
  for (const { callId } of holds) queryable.tables.calls.prefetch(callId);
  return holds
    .map(({ callId }) => findCallById(queryable, callId)!)
    .filter(({ door }) => doorNames.includes(door))
    .map(({ admittedAt, holdNanos }) => ({ hourStart: admittedAt - (admittedAt % HOUR_MS), nanos: holdNanos }));
}

/** Returns estimated bookings first, then by descending cost. */
export async function findCorrectionCandidates(
  database: Database,
  { doors, afterBookingId, since, limit }: CorrectionCandidateQuery,
): Promise<CorrectionCandidateBatch> {
  const { lastId } = await getPendingBookingIds(database);
  const query = sql`
    SELECT call_id, provider_id, booked_at ${buildBookingsSource({ firstId: afterBookingId + 1, lastId })}
      AND provider_id IS NOT NULL AND kind = 'settled' AND booked_at >= ${since} AND door IN (${sql.join(doors)})
    ORDER BY estimated DESC, cost_nanos DESC, bookings.id LIMIT ${limit}`;
  return { candidates: await selectRows(database, query), lastBookingId: lastId };
}
