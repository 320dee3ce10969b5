import type { Command } from "commander";
import fs from "node:fs";
import path from "node:path";
import type { Home } from "../../config/home";
import { assertDatabaseExists } from "../../db/open-store";
import { getErrorMessage, PurserError } from "../../lib/errors";
import { buildBackupPath, checkBackupTarget, createBackup } from "../../operations/backup";
import { type RetireDependencies, retireMachine } from "../../operations/retire";
import type { WithDatabase } from "../injected";
import { addExamples, addJsonOption, type JsonOption, printResult, withProgress } from "../output";
import { getDatabaseLocation, resolveWorkerAddress } from "../worker-address";
import { describeVerification } from "./verify";

const RETIRED_MESSAGE =
  "Every door here is out of service. On the new machine, run `purser restore`, `purser go-live` and `purser unfreeze`.";

interface BackupDependencies {
  withDatabase: WithDatabase<RetireDependencies>;
}

/** `destination` is a new file or an existing directory. The default is the home's backup directory. */
function resolveBackupFile(home: Home, destination: string | undefined): string {
  if (destination !== undefined && !fs.statSync(destination, { throwIfNoEntry: false })?.isDirectory())
    return path.resolve(destination);
  const backupDirectory = destination ?? home.backupDirectory;
  return path.resolve(buildBackupPath({ ...home, backupDirectory }, `manual-${process.pid}`, Date.now()));
}

export function defineCommand(command: Command, { withDatabase }: BackupDependencies): void {
  addExamples(addJsonOption(command), ["backup", "backup ~/purser-backup.db", "backup --retire ~/moving.db"])
    .argument("[file]", "a new file, or a directory (default: backups/ in the home)")
    .option("--retire", "first take every door out of service here, to move to another machine")
    .action(async (destination: string | undefined, options: JsonOption & { retire?: boolean }) => {
      const location = getDatabaseLocation(await resolveWorkerAddress(process.env));
      await assertDatabaseExists(location);
      const file = resolveBackupFile(location.home, destination);
      checkBackupTarget(file);

      if (options.retire) await withDatabase((dependencies) => retireMachine(dependencies, "cli"));
      const verification = await withProgress("Copying and verifying", createBackup(location, file, Date.now())).catch(
        (error: unknown) => {
          if (!options.retire) throw error;
          throw new PurserError(
            "storage_failed",
            `${getErrorMessage(error)} Every door here is ALREADY OUT OF SERVICE. Try again, or run \`purser go-live\`.`,
          );
        },
      );
      printResult({ file, ...verification }, options, () =>
        [`Backed up to ${file}`, describeVerification(verification), ...(options.retire ? [RETIRED_MESSAGE] : [])].join(
          "\n",
        ),
      );
    });
}
