import { DatabaseError } from "pg";
import { describeDatabaseUrl } from "../config/database-url";
import { type Home, prepareHome } from "../config/home";
import { getErrorMessage, PurserError } from "../lib/errors";
import { createNewerFormatError } from "./connection";
import { assertHomeUsesPostgres, readDatabaseMarker, writeDatabaseMarker } from "./database-marker";
import { type Row, type Statement, toSnakeCase } from "./driver";
import { FIRST_POSTGRES_FORMAT, POSTGRES_MIGRATIONS } from "./migrations";
import { ConnectionError, DATABASE_STATE_SQL, openPostgresSession, WRITE_LOCK_ID } from "./postgres-driver";
import { TABLE_DEFINITIONS } from "./schema";

type RunSql = (sql: string, ...parameters: unknown[]) => Promise<Row[]>;

interface DatabaseState {
  /** 0 if the database has none of Purser's tables. */
  formatVersion: number;
  databaseId: string | undefined;
}

// A gap makes each running worker reload its tables, and an older one then finds that it cannot use this format.
const FEED_GAP_SQL = "INSERT INTO change_feed SELECT max(version) + 1, gen_random_uuid(), NULL FROM change_feed";

const RIGHTS_FIX = "Connect as the database's owner, or make this user its owner: ALTER DATABASE name OWNER TO user.";
const CREATE_FIX = "Create it with `createdb --encoding=UTF8 --template=template0 --owner=USER NAME`.";
const LOGIN_FIX = "Check the user and password in PURSER_DATABASE_URL, and the server's pg_hba.conf.";

/** By SQLSTATE. */
const FIXES: Record<string, string> = {
  "28000": LOGIN_FIX,
  "28P01": LOGIN_FIX,
  "3D000": CREATE_FIX,
  "42501": RIGHTS_FIX,
  "42P07": "Give Purser a database of its own.",
};

function createSetupError(url: string, problem: string, fix = ""): PurserError {
  return new PurserError("bad_database", `Cannot use the ${describeDatabaseUrl(url)}: ${problem}. ${fix}`.trimEnd());
}

/** Neither the server's nor the driver's messages contain the password. Other errors are returned unchanged. */
export function convertPostgresError(url: string, error: unknown): unknown {
  if (error instanceof DatabaseError) return createSetupError(url, error.message, FIXES[error.code ?? ""]);
  if (!(error instanceof ConnectionError)) return error;
  if (error.message.startsWith("SASL")) return createSetupError(url, "the server requires a password", LOGIN_FIX);
  const fix = "Check that the server is running, and the host, port and TLS options in PURSER_DATABASE_URL.";
  return createSetupError(url, `the connection failed (${getErrorMessage(error)})`, fix);
}

async function assertUsable(url: string, runSql: RunSql): Promise<void> {
  const [row] = await runSql(`
    SELECT current_setting('server_encoding') AS encoding, current_setting('transaction_read_only') AS read_only,
      current_schema() AS schema_name, current_user AS user_name`);
  const { encoding, readOnly, schemaName, userName } = row as Record<string, string | null>;
  if (encoding !== "UTF8") throw createSetupError(url, `its encoding is ${encoding}, not UTF8`, CREATE_FIX);
  if (readOnly === "on") throw createSetupError(url, "it is read-only", "Point PURSER_DATABASE_URL at the primary.");
  // Without this right, existing tables are invisible and the database would seem empty.
  if (schemaName === null)
    throw createSetupError(url, `user "${userName}" has no USAGE right on a schema in its search_path`, RIGHTS_FIX);
}

async function assertTableRights(url: string, runSql: RunSql): Promise<void> {
  const tableNames = ["change_feed", ...Object.keys(TABLE_DEFINITIONS).map(toSnakeCase)];
  const [row] = await runSql(
    `SELECT current_user AS user_name, table_name, privilege
     FROM unnest(string_to_array(?, ',')) AS table_name, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege
     WHERE NOT has_table_privilege(table_name, privilege) LIMIT 1`,
    tableNames.join(),
  );
  if (!row) return;
  const problem = `user "${row.userName}" has no ${row.privilege} right on table ${row.tableName}`;
  throw createSetupError(url, problem, "Connect as the user that owns Purser's tables, or grant that right.");
}

async function readState(runSql: RunSql): Promise<DatabaseState> {
  // Unlike `to_regclass`, a query of the catalog sees a table that was created while this session awaited the lock.
  const tables = await runSql(
    "SELECT 1 FROM pg_tables WHERE tablename = 'format_version' AND schemaname = ANY (current_schemas(false))",
  );
  if (tables.length === 0) return { formatVersion: 0, databaseId: undefined };
  const [row] = await runSql(DATABASE_STATE_SQL);
  const { formatVersion, databaseId } = row as { formatVersion: number | null; databaseId: string | null };
  return { formatVersion: formatVersion ?? FIRST_POSTGRES_FORMAT, databaseId: databaseId ?? undefined };
}

/** Runs `operation` on a connection of its own, and converts the errors of the server and the network. */
export async function withPostgresSession<Result>(
  url: string,
  operation: (runSql: RunSql, session: { query(statement: Statement): Promise<Row[]> }) => Promise<Result>,
): Promise<Result> {
  try {
    const session = await openPostgresSession(url);
    try {
      const runSql: RunSql = (sql, ...parameters) => session.query({ sql, parameters });
      await assertUsable(url, runSql);
      return await operation(runSql, session);
    } finally {
      await session.close();
    }
  } catch (error) {
    throw convertPostgresError(url, error);
  }
}

/**
 * Creates or migrates the tables in one transaction under the write lock, so that of several workers that start
 * together only one does. `checkState` may throw to leave the database unchanged. Resolves with the database's id.
 */
export function migratePostgres(
  url: string,
  checkState: (state: DatabaseState) => void = () => {},
  migrations = POSTGRES_MIGRATIONS,
): Promise<string | undefined> {
  const targetVersion = FIRST_POSTGRES_FORMAT + migrations.length - 1;
  return withPostgresSession(url, async (runSql) => {
    const readCheckedState = async (): Promise<DatabaseState> => {
      const state = await readState(runSql);
      if (state.formatVersion > targetVersion)
        throw createNewerFormatError(describeDatabaseUrl(url), state.formatVersion, targetVersion);
      checkState(state);
      return state;
    };

    let state = await readCheckedState();
    if (state.formatVersion < targetVersion) {
      await runSql(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s';
        SELECT pg_advisory_xact_lock(${WRITE_LOCK_ID})`);
      // Read again under the lock: another process may have just migrated.
      const { formatVersion } = await readCheckedState();
      const pendingMigrations = migrations.slice(Math.max(0, formatVersion - FIRST_POSTGRES_FORMAT + 1));
      if (pendingMigrations.length > 0)
        await runSql(
          `${pendingMigrations.join(";")}; UPDATE format_version SET version = ${targetVersion}; ${FEED_GAP_SQL}`,
        );
      await runSql("COMMIT");
      state = await readState(runSql);
    }
    await assertTableRights(url, runSql);
    return state.databaseId;
  });
}

/** Migrates the database at `url`. Throws if `home` has used another one, and otherwise records that it uses this one. */
export async function preparePostgres(home: Home, url: string, { mustExist = false } = {}): Promise<void> {
  prepareHome(home);
  const databaseId = await migratePostgres(url, (state) => {
    assertHomeUsesPostgres(home, describeDatabaseUrl(url), state.databaseId);
    if (mustExist && state.formatVersion === 0)
      throw createSetupError(url, "it is empty", "Check that PURSER_DATABASE_URL is the workers' database.");
  });
  if (databaseId === undefined)
    throw createSetupError(url, "its tables have been emptied", "Load a backup with `purser restore FILE`.");
  if (!readDatabaseMarker(home)) writeDatabaseMarker(home, databaseId);
}
