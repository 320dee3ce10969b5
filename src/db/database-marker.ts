// A home records which database it uses, so that it never starts from $0 on another one. The marker is empty for the
// home's own SQLite file, and holds the `database-id` of a PostgreSQL database.
import fs from "node:fs";
import { type Home, readTextFile, writePrivateFile } from "../config/home";
import { PurserError } from "../lib/errors";

export type DatabaseMarker = { dialect: "sqlite" } | { dialect: "postgres"; databaseId: string };

/** The name of the stored value that identifies an installation's data. */
export const DATABASE_ID_NAME = "database-id";

/** Undefined if `home` has never used a database. */
export function readDatabaseMarker(home: Home): DatabaseMarker | undefined {
  if (!fs.existsSync(home.databaseMarker)) return undefined;
  const databaseId = readTextFile(home.databaseMarker).trim();
  return databaseId === "" ? { dialect: "sqlite" } : { dialect: "postgres", databaseId };
}

/** Without `postgresDatabaseId`, it records that `home` uses its SQLite file. */
export function writeDatabaseMarker(home: Home, postgresDatabaseId = ""): void {
  writePrivateFile(home.databaseMarker, postgresDatabaseId);
}

/** An SQLite file that remains from before a move to PostgreSQL lacks all later spend. */
export function assertHomeUsesSqlite(home: Home): void {
  if (readDatabaseMarker(home)?.dialect !== "postgres") return;
  throw new PurserError(
    "bad_database",
    `PURSER_DATABASE_URL is not set, but ${home.directory} has used a PostgreSQL database. Set it again. To move the ` +
      "data to SQLite, run `purser backup FILE` with it set, then `purser restore FILE` with it unset. " +
      `To use SQLite without that data, delete ${home.databaseMarker}.`,
  );
}

/** `databaseId` is undefined for an empty database. `description` names the database, without its credentials. */
export function assertHomeUsesPostgres(home: Home, description: string, databaseId: string | undefined): void {
  const marker = readDatabaseMarker(home);
  if (!marker || (marker.dialect === "postgres" && marker.databaseId === databaseId)) return;
  const problem =
    marker.dialect === "sqlite"
      ? `${home.directory} has used SQLite, and its data has not been moved to the ${description}. To move it, run ` +
        "`purser backup FILE` with PURSER_DATABASE_URL unset, then `purser restore FILE` with it set."
      : `The ${description} is ${databaseId === undefined ? "empty" : "not the one that this home has used"}, so it ` +
        `lacks the spend that ${home.directory} has recorded. Correct PURSER_DATABASE_URL, or load a backup into ` +
        "this database with `purser restore FILE`.";
  throw new PurserError("bad_database", `${problem} To use the database as it is, delete ${home.databaseMarker}.`);
}

export function createReplacedDatabaseError(): PurserError {
  return new PurserError(
    "bad_database",
    "The database was emptied or replaced while this process was using it. Put the original database back, or load a " +
      "backup with `purser restore FILE`.",
  );
}
