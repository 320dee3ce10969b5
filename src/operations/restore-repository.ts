import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import Database from "better-sqlite3";
import { getSqliteCode, isOnlyConnection } from "../db/connection";
import { quoteName } from "../db/driver";
import type { SqliteFile } from "../db/sqlite-file";
import type { FreezeRequest } from "../domain/spend/freezes";
import { BACKUP_TIME_KEY, HISTORY_TABLES } from "./backup-repository";
import type { Row } from "./carry-over-repository";

/** What a restore reads from the database that it replaces. */
export interface ReplacedState {
  committedNanos: bigint;
  freezes: FreezeRequest[];
  /** Includes the tokens that a rotation has replaced. */
  revokedTokenHashes: string[];
  /** The agents that were added, or whose token was rotated, after the backup. */
  agentsWithLostToken: string[];
  leaseEpoch: bigint;
  /** Whether it has recorded anything that the backup lacks. */
  hasLaterHistory: boolean;
}

/** Returns false if SQLite cannot read `databaseFile`, since a corrupt database must be replaceable. */
export function hasOtherConnections(databaseFile: string): boolean {
  const db = new Database(databaseFile);
  try {
    return !isOnlyConnection(db);
  } catch (error) {
    if (getSqliteCode(error) === undefined) throw error;
    return false;
  } finally {
    db.close();
  }
}

export function readCommittedNanos(file: SqliteFile): bigint {
  const sql = "SELECT booked_nanos + held_nanos FROM totals WHERE scope = 'all' AND window = 'lifetime'";
  return file.readValue<bigint>(sql) ?? 0n;
}

/** Whether `backup` has the last row of `table` in `replaced`, which may have an earlier format with fewer columns. */
function hasLastRow(backup: SqliteFile, replaced: SqliteFile, table: string): boolean {
  const selectSql = `SELECT rowid AS row_id, * FROM ${quoteName(table)}`;
  const lastRow = replaced.prepare<Row>(`${selectSql} ORDER BY rowid DESC LIMIT 1`).get();
  if (!lastRow) return true;
  const backupRow = backup.prepare<Row>(`${selectSql} WHERE rowid = ?`).get(lastRow.row_id);
  return isDeepStrictEqual({ ...backupRow, ...lastRow }, backupRow);
}

interface TokenRow {
  name: string;
  token_hash: string;
  revoked_at: bigint | null;
  /** Absent in format 1. */
  expires_at?: bigint | null;
}

const listTokenRows = (file: SqliteFile): TokenRow[] =>
  file.prepare<TokenRow>("SELECT * FROM agents ORDER BY name").all();

const isCurrentToken = (row: TokenRow): boolean => (row.revoked_at ?? row.expires_at ?? null) === null;

/** A revoked child token has no row, but the cap of its scope remains. */
function listRevokedChildHashes(replaced: SqliteFile, backup: SqliteFile): string[] {
  const tokens = backup.prepare<{ id: string; token_hash: string }>("SELECT id, token_hash FROM child_tokens").all();
  const isRevoked = ({ id, token_hash }: (typeof tokens)[number]): boolean =>
    replaced.readValue("SELECT scope FROM caps WHERE scope = ?", `token:${id}`) !== undefined &&
    replaced.readValue("SELECT id FROM child_tokens WHERE token_hash = ?", token_hash) === undefined;
  return tokens.filter(isRevoked).map(({ token_hash }) => token_hash);
}

export function readReplacedState(replaced: SqliteFile, backup: SqliteFile): ReplacedState {
  const tokenRows = listTokenRows(replaced);
  const backupTokenHashes = new Set(listTokenRows(backup).map((row) => row.token_hash));
  return {
    committedNanos: readCommittedNanos(replaced),
    freezes: replaced.prepare<FreezeRequest>("SELECT scope, actor, reason FROM freezes").all(),
    revokedTokenHashes: tokenRows
      .filter((row) => !isCurrentToken(row))
      .map((row) => row.token_hash)
      .concat(listRevokedChildHashes(replaced, backup)),
    agentsWithLostToken: tokenRows
      .filter((row) => isCurrentToken(row) && !backupTokenHashes.has(row.token_hash))
      .map(({ name }) => name),
    leaseEpoch: replaced.readValue<bigint>("SELECT epoch FROM lease") ?? 0n,
    hasLaterHistory: HISTORY_TABLES.some((table) => !hasLastRow(backup, replaced, table)),
  };
}

/**
 * Deletes what belongs to the processes that used the backup or the replaced database. The new lease epoch fences
 * every earlier holder, and the unknown commit id makes a process that has rows in memory reload them.
 */
export function resetProcessState(file: SqliteFile, replacedLeaseEpoch: bigint): void {
  file.db.exec("DELETE FROM plans; DELETE FROM dashboard_tokens; DELETE FROM workers; DELETE FROM change_feed");
  file.prepare("INSERT INTO change_feed (version, commit_id) VALUES (0, ?)").run(randomUUID());
  file
    .prepare("UPDATE lease SET epoch = max(epoch, ?) + 1, pid = NULL, pid_space = NULL, url = NULL")
    .run(replacedLeaseEpoch);
  file.prepare("DELETE FROM stored_values WHERE name = ?").run(BACKUP_TIME_KEY);
}

export function revokeTokenByHash(file: SqliteFile, tokenHash: string, revokedAt: number): void {
  file.prepare("DELETE FROM child_tokens WHERE token_hash = ?").run(tokenHash);
  file.prepare("UPDATE agents SET revoked_at = coalesce(revoked_at, ?) WHERE token_hash = ?").run(revokedAt, tokenHash);
}
