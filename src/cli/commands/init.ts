import type { Command } from "commander";
import { type Connection } from "../../client/connection";
import { updateEnvFile } from "../../config/env-file";
import { getKeyVariableName } from "../../config/environment";
import { buildLocalUrl } from "../../config/listen-address";
import type { Settings } from "../../config/settings";
import { updateSettingsFile } from "../../config/settings-file";
import type { PlanStepInput } from "../../contracts/plans";
import type { PriceRefreshResult } from "../../contracts/prices";
import type { Status } from "../../contracts/status";
import { loadSettings } from "../../operations/settings";
import { fetchAgentDoors, formatAgentSettings, parseClientChoice } from "../agent-settings";
import { findClient } from "../client-recipes";
import { EXIT_CODES } from "../errors";
import { assertKnownAgents, getAgentAnswer, type InitAnswers, type InitFlags, parseFlags } from "../init/answers";
import { type CurrentSetup, type CurrentSetupDependencies, readCurrentSetup } from "../init/current-setup";
import { deleteDraft } from "../init/draft";
import { pairAndSendTestAlert } from "../init/pairing";
import { buildPlanSteps, listDoorsToEnable } from "../init/plan-steps";
import { promptForMissingAnswers, promptForPrices } from "../init/questions";
import { withWorker } from "../init/with-worker";
import type { StartEmbeddedWorker, WithDatabase } from "../injected";
import { addExamples, colour, printLine, withProgress } from "../output";
import { addFullOption, type PlanOptions, runPlan } from "../run-plan";
import { hasTerminal } from "../secret-input";
import { promptForNewPin } from "./pin";
import { ECOSYSTEM_FILE } from "./start";

interface InitDependencies {
  withDatabase: WithDatabase<CurrentSetupDependencies>;
  startEmbeddedWorker: StartEmbeddedWorker;
}

/** Returns whether any setting was written. */
function saveSettings({ keys, botToken, feeds }: InitAnswers, current: CurrentSetup, { home }: Settings): boolean {
  const values = Object.fromEntries(
    current.doors.flatMap(({ name, keyRef }) =>
      keys.has(name) ? [[getKeyVariableName(keyRef), keys.get(name)!]] : [],
    ),
  );
  if (botToken) values.PURSER_TELEGRAM_TOKEN = botToken;
  const hasValues = Object.keys(values).length > 0;
  if (hasValues) updateEnvFile(home.envFile, values);
  if (feeds) updateSettingsFile(home.settingsFile, "priceFeeds", feeds);
  return hasValues || feeds !== undefined;
}

/** Refreshes the price feeds, and returns those of `doors` that have observed prices. */
async function findDoorsWithObservedPrices(connection: Connection, doors: string[]): Promise<string[]> {
  const refresh = await withProgress(
    "Fetching prices",
    connection.post<PriceRefreshResult>("/routing-spend/prices/refresh"),
  );
  for (const { url, error } of refresh.failures)
    printLine(colour.yellow(`No prices from ${new URL(url).host}: ${error}`));
  return doors.filter((door) => Object.hasOwn(refresh.doors, door));
}

async function setFirstPin({ withDatabase }: InitDependencies): Promise<string> {
  const newPin = await promptForNewPin("Choose a PIN of 6 to 12 digits. It commits this plan, and every later one.");
  await withDatabase(({ pin }) => pin.set(newPin, undefined, "cli"));
  return newPin;
}

/** Adds prices for the paid doors that lack them. Returns the doors whose observed prices are to be approved. */
async function collectPrices(
  connection: Connection,
  answers: InitAnswers,
  current: CurrentSetup,
  isInteractive: boolean,
): Promise<string[]> {
  const hasEnteredPrice = (name: string): boolean => answers.prices.some(({ door }) => door.toLowerCase() === name);
  const unpricedDoors = listDoorsToEnable(answers, current)
    .filter(({ name, free, hasPrices }) => !free && !hasPrices && (answers.feeds || !hasEnteredPrice(name)))
    .map(({ name }) => name);
  const shouldRefresh = unpricedDoors.length > 0 && (answers.feeds || current.hasFeeds);
  const observedDoors = shouldRefresh ? await findDoorsWithObservedPrices(connection, unpricedDoors) : [];
  for (const door of isInteractive ? unpricedDoors : [])
    if (!observedDoors.includes(door)) answers.prices.push(...(await promptForPrices(door)));
  return observedDoors;
}

/** Commits `steps` as one plan, and sets the first PIN if there is none. Returns the tokens of new agents by name. */
async function commitSteps(
  connection: Connection,
  steps: PlanStepInput[],
  options: PlanOptions,
): Promise<Record<string, string>> {
  if (steps.length > 0) return (await runPlan({ action: "batch", steps }, connection, options)).tokens ?? {};
  await options.promptForPin?.();
  printLine("No door, price, cap or agent needs to change.");
  return {};
}

async function runInit(flags: InitFlags, dependencies: InitDependencies): Promise<void> {
  const settings = loadSettings(process.env);
  const flagAnswers = parseFlags(flags, settings.doors);
  const current = await dependencies.withDatabase(readCurrentSetup);
  const isInteractive = hasTerminal() && !flags.yes;
  const answers = isInteractive ? await promptForMissingAnswers(flagAnswers, current, settings.home) : flagAnswers;
  assertKnownAgents(answers, current.agents);
  const settingsChanged = saveSettings(answers, current, settings);

  await withWorker(dependencies.startEmbeddedWorker, settingsChanged, async (connection, isRunning) => {
    const observedDoors = await collectPrices(connection, answers, current, isInteractive);
    const steps = buildPlanSteps(answers, current, observedDoors);
    const promptForPin = current.hasPin ? undefined : () => setFirstPin(dependencies);
    const tokens = await commitSteps(connection, steps, { full: flags.full, promptForPin });
    deleteDraft(settings.home);

    const url = isRunning ? connection.url : buildLocalUrl(settings.host, settings.port);
    const doors = await fetchAgentDoors(connection, url);
    for (const [name, token] of Object.entries(tokens)) {
      const clientName = getAgentAnswer(answers.agentClients, name);
      const client = clientName ? parseClientChoice(clientName, [...settings.doors.keys()]) : findClient(name);
      printLine(`\n${formatAgentSettings({ name, token, doors, client })}`);
    }

    if (
      flags.pair !== false &&
      (current.hasBot || answers.botToken) &&
      !(await pairAndSendTestAlert(connection, flags.pair))
    )
      process.exitCode = EXIT_CODES.failed;

    printLine("");
    for (const step of (await connection.get<Status>("/status")).nextSteps) printLine(`Next: ${step}`);
    printLine(
      isRunning
        ? "The worker is running with this setup."
        : `Start the worker with \`purser start\`, or keep it running with: npx pm2 start ${ECOSYSTEM_FILE}`,
    );
  });
}

export function defineCommand(command: Command, dependencies: InitDependencies): void {
  const collectValues = (value: string, previousValues: string[] = []): string[] => [...previousValues, value];
  addExamples(addFullOption(command), [
    "init",
    'init --key openai=sk-… --daily 10 --monthly 200 --agent scout --price "openai gpt-4o 2.50 10" < pin.txt',
  ])
    .option("--key <door=key>", "a provider's key, saved in .env; may be repeated", collectValues)
    .option("--bot-token <token>", "from Telegram's @BotFather, saved in .env")
    .option("--daily <usd>", "the overall daily cap")
    .option("--monthly <usd>", "the overall monthly cap")
    .option("--agent <names>", "agents to add; may be repeated", collectValues)
    .option("--agent-daily <agent=usd>", "an agent's own daily cap; may be repeated", collectValues)
    .option(
      "--client <agent=client>",
      "print only this client's settings for that agent; may be repeated",
      collectValues,
    )
    .option("--web-search", "admit the providers' own tools, holding $0.50 more for each such call")
    .option("--public-feeds", "take prices from LiteLLM's and OpenRouter's public lists")
    .option("--feed <format=url>", "take prices from this litellm or openrouter list; may be repeated", collectValues)
    .option("--price <words>", '"DOOR MODEL IN OUT", in dollars per million tokens; may be repeated', collectValues)
    .option("--pair", "print new pairing links even if the bot is paired, such as to move to a group")
    .option("--no-pair", "do not pair Telegram or send a test alert")
    .option("-y, --yes", "prompt only for the PIN (the default without a terminal)")
    .action((flags: InitFlags) => runInit(flags, dependencies));
}
