import { migratePostgres } from "../../src/db/postgres-setup";
import { replaceDatabaseName, runPostgresSql, startPostgresServer } from "./postgres-server";

/** Starts the run's PostgreSQL server, with a migrated database that each test copies. */
export default async function setUpPostgres() {
  if (process.env.TEST_DATABASE !== "postgres") return undefined;
  const server = await startPostgresServer({ full_page_writes: "off" });
  try {
    await runPostgresSql(server.url, "CREATE DATABASE migrated");
    await migratePostgres(replaceDatabaseName(server.url, "migrated"));
  } catch (error) {
    await server.remove();
    throw error;
  }
  process.env.TEST_POSTGRES_URL = server.url;
  return server.remove;
}
