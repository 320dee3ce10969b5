import type { Command } from "commander";
import { assertDatabaseExists } from "../../db/open-store";
import { type DatabaseAddress, getDatabaseAddress } from "../../db/snapshot";
import { formatUsd } from "../../lib/money";
import { formatBulletList, formatCount } from "../../lib/text";
import { verifyDatabase } from "../../operations/backup";
import type { DatabaseVerification } from "../../operations/backup-tasks";
import type { Verification } from "../../operations/verify";
import { EXIT_CODES } from "../errors";
import { addExamples, addJsonOption, colour, type JsonOption, printResult, withProgress } from "../output";
import { assertHomeWorker, getDatabaseLocation, resolveWorkerAddress } from "../worker-address";

export function describeVerification({ calls, bookedUsd, heldUsd, problems }: Verification): string {
  if (problems.length > 0)
    return [
      colour.red("The totals do not equal the ledger."),
      ...problems,
      "Freeze, and restore the last backup.",
    ].join("\n");
  return `Totals equal the ledger: ${calls.toLocaleString("en-US")} calls, ${formatUsd(bookedUsd)} booked, ${formatUsd(heldUsd)} held.`;
}

function describeFlows({ flows, divergenceCount, divergences }: DatabaseVerification): string {
  if (divergenceCount === 0) return `Flows and initiatives agree with the audit trail: ${formatCount(flows, "flow")}.`;
  return [
    colour.red(`Found a divergence in ${formatCount(divergenceCount, "flow")}.`),
    ...formatBulletList(divergences, Infinity, String, divergenceCount),
    "The database was damaged, or edited outside Purser. `purser verify FILE` shows whether a backup has the same damage.",
  ].join("\n");
}

async function resolveHomeDatabase(): Promise<DatabaseAddress> {
  await assertHomeWorker("verify");
  const location = getDatabaseLocation(await resolveWorkerAddress(process.env));
  await assertDatabaseExists(location);
  return getDatabaseAddress(location);
}

export function defineCommand(command: Command): void {
  addExamples(addJsonOption(command), ["verify", "verify ~/purser-backup.db"])
    .argument("[file]", "a backup to verify, instead of the database")
    .action(async (file: string | undefined, options: JsonOption) => {
      const address: DatabaseAddress = file === undefined ? await resolveHomeDatabase() : { dialect: "sqlite", file };
      const verification = await withProgress("Reading the ledger", verifyDatabase(address));
      printResult(verification, options, () => `${describeVerification(verification)}\n${describeFlows(verification)}`);
      if (!verification.ok) process.exitCode = EXIT_CODES.failed;
    });
}
