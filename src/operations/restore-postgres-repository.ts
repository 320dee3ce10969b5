import { DATABASE_ID_NAME } from "../db/database-marker";
import { quoteName } from "../db/driver";
import { LAST_COMMIT_ID_SQL, type PostgresConnection } from "../db/postgres-transfer";
import type { Tables } from "../db/schema";
import type { SqliteFile } from "../db/sqlite-file";
import { HISTORY_TABLES } from "./backup-repository";

/** Resolves with no rows if the database has none of Purser's tables. */
export async function listWorkerRows({ run }: PostgresConnection): Promise<Tables["workers"][]> {
  const tables = await run("SELECT 1 WHERE to_regclass('format_version') IS NOT NULL");
  return tables.length === 0
    ? []
    : ((await run("SELECT * FROM workers ORDER BY id")) as unknown as Tables["workers"][]);
}

/** The server process ids of Purser's other sessions on this database. */
export async function listOtherSessionIds({ run }: PostgresConnection): Promise<number[]> {
  const rows = await run(`SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'purser' AND pid <> pg_backend_pid() ORDER BY pid`);
  return rows.map(({ pid }) => pid as number);
}

export function readDatabaseId(file: SqliteFile): string | undefined {
  return file.readValue("SELECT json ->> '$' FROM stored_values WHERE name = ?", DATABASE_ID_NAME);
}

export const readLastCommitId = (file: SqliteFile): string => file.readValue<string>(LAST_COMMIT_ID_SQL) ?? "";

export function hasHistory(file: SqliteFile): boolean {
  return HISTORY_TABLES.some((table) => file.readValue(`SELECT 1 FROM ${quoteName(table)}`) !== undefined);
}
