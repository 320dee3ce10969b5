import Database from "better-sqlite3";
import type { Queryable } from "../db/queryable";
import { type SqliteFile, withSqliteFile } from "../db/sqlite-file";

export const BACKUP_TIME_KEY = "copied-at";

/** Every change that is worth a backup appends to one of these tables. */
export const HISTORY_TABLES = ["calls", "bookings", "pricePoints", "capsLog", "flowEvents"] as const;

/** Writes a row of `stored_values` without a `Store`. */
export function writeFileValue(file: SqliteFile, name: string, value: unknown): void {
  file.prepare("REPLACE INTO stored_values VALUES (?, ?)").run(name, JSON.stringify(value));
}

/** Opens `backupFile` directly, since `openDatabaseFile` would migrate it and switch it to a write-ahead log. */
export function writeBackupTime(backupFile: string, createdAt: number): Promise<void> {
  return withSqliteFile(new Database(backupFile), (file) => writeFileValue(file, BACKUP_TIME_KEY, createdAt));
}

/** A plain file copy of a database has no backup time, so the time of its last record is used. */
export function readBackupTime(file: SqliteFile): number {
  const sql = `SELECT coalesce((SELECT json FROM stored_values WHERE name = ?),
    (SELECT booked_at FROM bookings ORDER BY id DESC), (SELECT at FROM caps_log ORDER BY id DESC), 0)`;
  return Number(file.readValue(sql, BACKUP_TIME_KEY));
}

export function readHistoryFingerprint({ tables }: Queryable): string {
  return HISTORY_TABLES.map((name) => tables[name].lastId).join();
}
