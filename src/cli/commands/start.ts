import { type Command, Option } from "commander";
import { resolveHome } from "../../config/home";
import { stopWorkerAfterLastRun, TEMPORARY_FLAG } from "../run/temporary-worker";

export const ECOSYSTEM_FILE = require.resolve("purser/package.json").replace(/package\.json$/, "ecosystem.config.js");

interface StartDependencies {
  runWorkerProcess(): Promise<void>;
}

export function defineCommand(command: Command, { runWorkerProcess }: StartDependencies): void {
  command
    .addHelpText("after", `\nTo keep it running: npx pm2 start ${ECOSYSTEM_FILE}`)
    .addOption(new Option(TEMPORARY_FLAG, "stop once no `purser run` is open").hideHelp())
    .action(async ({ temporary }: { temporary?: boolean }) => {
      await runWorkerProcess();
      if (temporary) stopWorkerAfterLastRun(resolveHome(process.env));
    });
}
