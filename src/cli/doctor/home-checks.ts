import fs from "node:fs";
import { findExposedPaths, type Home } from "../../config/home";
import { readDatabaseMarker } from "../../db/database-marker";
import { assertDatabaseExists } from "../../db/open-store";
import { getDatabaseAddress } from "../../db/snapshot";
import { getErrorMessage } from "../../lib/errors";
import { formatCount } from "../../lib/text";
import { verifyDatabase } from "../../operations/backup";
import { withProgress } from "../output";
import { getDatabaseLocation, resolveWorkerAddress } from "../worker-address";
import { createFailure, createPass, createWarning, type Finding, listProblemsOrPass } from "./finding";

const LOW_DISK_BYTES = 200 * 1024 * 1024;

export function checkFiles(home: Home): Finding[] {
  const exposedFileFailures = findExposedPaths(home).map(({ file, mode }) =>
    createFailure("files", `Other users can open ${file}.`, `Run \`chmod ${mode.toString(8)} ${file}\`.`),
  );
  const { bavail, bsize } = fs.statfsSync(home.directory);
  const requiredBytes = LOW_DISK_BYTES + (fs.statSync(home.databaseFile, { throwIfNoEntry: false })?.size ?? 0);
  const lowDiskWarning =
    bavail * bsize < requiredBytes &&
    createWarning(
      "files",
      `Only ${Math.floor((bavail * bsize) / 2 ** 20)} MB of disk are free, and a full disk stops all spending.`,
      `Free disk space, or move old copies out of ${home.backupDirectory}.`,
    );
  return listProblemsOrPass(
    [...exposedFileFailures, lowDiskWarning],
    "files",
    `${home.directory} is private, and its disk has enough free space.`,
  );
}

export async function checkDatabase(env: NodeJS.ProcessEnv, home: Home): Promise<Finding> {
  const restoreFix = `Stop the worker, and run \`purser restore FILE\` with a copy from ${home.backupDirectory}.`;
  let isShared = true;
  try {
    const location = getDatabaseLocation(await resolveWorkerAddress(env));
    isShared = location.databaseUrl !== undefined;
    await assertDatabaseExists(location);
    const { calls, problems } = await withProgress("Reading the ledger", verifyDatabase(getDatabaseAddress(location)));
    return problems[0]
      ? createFailure("database", problems[0], restoreFix)
      : createPass("database", `Totals equal the ledger of ${formatCount(calls, "call")}.`);
  } catch (error) {
    const marker = readDatabaseMarker(home);
    const sqliteFix = marker ? restoreFix : "Run `purser init`.";
    const fix = isShared || marker?.dialect === "postgres" ? "Check PURSER_DATABASE_URL and its database." : sqliteFix;
    return createFailure("database", getErrorMessage(error), fix);
  }
}
