import type { Home } from "../config/home";
import { convertOpenError, type Db, openDatabase, requireDatabase } from "./connection";
import { SqliteDriver } from "./sqlite-driver";
import { Store, type StoreOptions } from "./store";

/** Which database a process uses: PostgreSQL at `databaseUrl`, or else SQLite in `home`. `Settings` has this shape. */
export interface DatabaseLocation {
  home: Home;
  databaseUrl?: string;
}

/** Opens the database, after creating or migrating it if that is needed. */
export async function openStore({ home, databaseUrl }: DatabaseLocation, options?: StoreOptions): Promise<Store> {
  if (databaseUrl === undefined) return openSqliteStore(openDatabase(home), options);
  await (await import("./postgres-setup")).preparePostgres(home, databaseUrl);
  return openPostgresStore(databaseUrl, options);
}

/** Throws unless the database exists and is the home's. For commands in which creating one would hide a wrong setting. */
export async function assertDatabaseExists({ home, databaseUrl }: DatabaseLocation): Promise<void> {
  if (databaseUrl === undefined) return requireDatabase(home);
  await (await import("./postgres-setup")).preparePostgres(home, databaseUrl, { mustExist: true });
}

/** It neither migrates the database nor checks that it is a home's. */
export async function openPostgresStore(url: string, options?: StoreOptions): Promise<Store> {
  const { PostgresDriver } = await import("./postgres-driver");
  const { convertPostgresError } = await import("./postgres-setup");
  return Store.open(new PostgresDriver(url), options).catch((error: unknown) => {
    throw convertPostgresError(url, error);
  });
}

/** The store closes `db`. */
export async function openSqliteStore(db: Db, options?: StoreOptions): Promise<Store> {
  const store = await Store.open(new SqliteDriver(db), options).catch((error: unknown) => {
    throw convertOpenError(db.name, error);
  });
  // SQLite's busy timeout would block the event loop, so the write queue retries on a timer instead.
  db.pragma("busy_timeout = 0");
  return store;
}
