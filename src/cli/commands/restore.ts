import type { Command } from "commander";
import type { RestoreResult } from "../../operations/restore";
import { addExamples, printLine } from "../output";

export function defineCommand(
  command: Command,
  { restoreDatabase }: { restoreDatabase: (backupFile: string) => Promise<RestoreResult> },
): void {
  addExamples(command, ["restore ~/.purser/backups/purser-20240701T043000Z.db"])
    .argument("<file>", "the backup. Stop every worker first.")
    .action(async (file: string) => {
      const { text, replacedFile } = await restoreDatabase(file);
      printLine(text);
      if (replacedFile) printLine(`The database that was replaced is kept as ${replacedFile}`);
    });
}
