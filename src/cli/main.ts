import { Command, CommanderError } from "commander";
import type { SystemClock } from "../lib/clock";
import { readPackageInfo } from "../lib/package-info";
import type { RestoreResult } from "../operations/restore";
import type { SpendComponents } from "../runtime/spend-components";
import type { Worker } from "../runtime/worker";
import { describeError, EXIT_CODES, getExitCode } from "./errors";
import { capitalise, colour } from "./output";
import { stopReadingSecrets } from "./secret-input";

// Modules are imported on first use, so that `purser freeze` and `purser --help` load as little as possible.
const DEPENDENCIES = {
  /** The umask that this process inherited. Its own files are private. */
  userUmask: process.umask(0o077),
  async withDatabase<Result>(operation: (components: SpendComponents) => Result | Promise<Result>): Promise<Result> {
    const { createSpendComponents } = await import("../runtime/spend-components");
    const { loadBaseDependencies } = await import("./base-dependencies");
    const { withStore } = await import("./with-store");
    const base = loadBaseDependencies();
    return withStore(base.settings, (store) => operation(createSpendComponents({ ...base, store })));
  },
  async restoreDatabase(backupFile: string): Promise<RestoreResult> {
    const { createSpendComponents } = await import("../runtime/spend-components");
    const { loadBaseDependencies } = await import("./base-dependencies");
    const { HEARTBEAT_TIMEOUT_MS } = await import("../runtime/worker-registry");
    const { restoreBackup } = await import("../operations/restore");
    const base = loadBaseDependencies();
    return restoreBackup(backupFile, {
      location: base.settings,
      clock: base.clock,
      heartbeatTimeoutMs: HEARTBEAT_TIMEOUT_MS,
      createComponents: (store) => createSpendComponents({ ...base, store }),
    });
  },
  async startEmbeddedWorker(env: NodeJS.ProcessEnv, clock?: SystemClock): Promise<Worker> {
    const { startWorker } = await import("../runtime/worker");
    return startWorker({ env, clock, output: { write() {} }, onFatal: (error) => console.error(error.message) });
  },
  async runWorkerProcess(): Promise<void> {
    (await import("../runtime/worker-process")).runWorker();
  },
};

interface CommandModule {
  defineCommand: (command: Command, dependencies: typeof DEPENDENCIES) => void;
}

const COMMANDS: Record<string, [summary: string, loadModule: () => Promise<CommandModule>]> = {
  init: ["set up keys, caps, agents and Telegram, with one PIN", () => import("./commands/init")],
  demo: ["watch a runaway agent reach its cap; needs no account", () => import("./commands/demo")],
  start: ["run the worker in the foreground", () => import("./commands/start")],
  run: ["run a program under a budget, with no provider key", () => import("./commands/run")],
  reload: ["apply the saved settings to the running worker", () => import("./commands/reload")],
  status: ["show spend, caps, freezes and pending decisions", () => import("./commands/status")],
  dashboard: ["print a sign-in link for the dashboard", () => import("./commands/dashboard")],
  freeze: ["stop new paid calls immediately", () => import("./commands/freeze")],
  unfreeze: ["let a frozen scope spend again (PIN)", () => import("./commands/unfreeze")],
  cap: ["show caps, or change them (PIN)", () => import("./commands/cap")],
  topup: ["raise the caps until they reset (PIN)", () => import("./commands/topup")],
  "go-live": ["let a door spend from this machine (PIN)", () => import("./commands/go-live")],
  prices: ["show, set and renew approved prices", () => import("./commands/prices")],
  agents: ["list, add, rotate and revoke agents", () => import("./commands/agents")],
  spend: ["report spend by period, agent, model or flow", () => import("./commands/spend")],
  why: ["explain why spend differs from the usual", () => import("./commands/why")],
  calls: ["list recent calls, or correct one (PIN)", () => import("./commands/calls")],
  flows: ["list, show and cancel flows", () => import("./commands/flows")],
  initiatives: ["list initiatives, and those that need attention", () => import("./commands/initiatives")],
  audit: ["follow the changes to flows", () => import("./commands/audit")],
  timezone: ["change the time zone of the cap windows (PIN)", () => import("./commands/timezone")],
  pin: ["set or change the PIN", () => import("./commands/pin")],
  doctor: ["check the setup, and suggest fixes", () => import("./commands/doctor")],
  verify: ["check that every total equals the ledger", () => import("./commands/verify")],
  backup: ["make a verified copy of the database", () => import("./commands/backup")],
  restore: ["replace the database with a backup", () => import("./commands/restore")],
};

/** They open the home's files, so they cannot act on a worker that `PURSER_URL` names. */
const LOCAL_COMMAND_NAMES = ["init", "pin", "doctor", "backup", "restore"];

const EXAMPLES = `
Examples:
  purser init                 set up everything interactively
  purser cap daily 10         at most $10 a day, for everything
  purser run -- claude        run a program under the caps
  purser freeze scout         stop one agent
  purser help cap             more about a command`;

/** Commander passes a word that names no subcommand to the default one, even if that takes no argument. */
function rejectUnknownSubcommand(command: Command, subcommand: Command): void {
  const [word = "-"] = command.args;
  const isKnown = word.startsWith("-") || [subcommand.name(), ...subcommand.aliases()].includes(word);
  if (!isKnown && subcommand.registeredArguments.length === 0)
    (command as Command & { unknownCommand(): never }).unknownCommand();
}

async function main(args: string[]): Promise<void> {
  const { version } = readPackageInfo();
  const program = new Command("purser")
    .description("Hard dollar caps, durable flows and Telegram alerts for AI agents.")
    .version(version)
    .exitOverride()
    .allowExcessArguments(false)
    .addHelpText("after", EXAMPLES);

  // Commander's help command takes only one name.
  if (args[0] === "help" && args.length > 2) args = [...args.slice(1), "--help"];
  const nameIndex = args[0] === "help" ? 1 : 0;
  const requestedName = args[nameIndex]?.toLowerCase();
  for (const [name, [summary, loadModule]] of Object.entries(COMMANDS)) {
    const command = program.command(name).summary(summary).description(capitalise(summary));
    if (name !== requestedName) continue;
    args[nameIndex] = name;
    command.hook("preSubcommand", rejectUnknownSubcommand);
    if (LOCAL_COMMAND_NAMES.includes(name))
      command.hook("preAction", async () => (await import("./worker-address")).assertHomeWorker(name));
    (await loadModule()).defineCommand(command, DEPENDENCIES);
  }
  await program.parseAsync(args, { from: "user" }).finally(stopReadingSecrets);
}

// `purser spend | head` closes the pipe early, so EPIPE is not a failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) =>
  process.exit(error.code === "EPIPE" ? 0 : EXIT_CODES.failed),
);

main(process.argv.slice(2)).catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT_CODES.usage;
    return;
  }
  console.error(`${colour.red("purser:")} ${describeError(error)}`);
  process.exitCode = getExitCode(error);
});
