import * as prompts from "@clack/prompts";
import type { Home } from "../../config/home";
import { parsePriceArguments } from "../../domain/plans/argument-parsers";
import { createValidationError, getErrorMessage } from "../../lib/errors";
import { parseUsdInput } from "../../lib/usd-input";
import { PUBLIC_FEEDS } from "../../reporting/price-feeds/public-feeds";
import { CLIENTS, findClient } from "../client-recipes";
import { promptForConfirmation, requireAnswer } from "../secret-input";
import {
  getAgentAnswer,
  type InitAnswers,
  mergeAnswers,
  parseAgents,
  parseBotToken,
  parseKey,
  type PriceSetStep,
} from "./answers";
import type { CurrentSetup } from "./current-setup";
import { deleteDraft, type InitDraft, readDraft, saveDraft } from "./draft";
import { listDoorsToEnable, listNewAgents } from "./plan-steps";

const DEFAULT_DAILY_CAP_USD = 10;
const DAILY_CAPS_PER_MONTH = 20;

interface Question {
  message: string;
  /** The answer to empty input. It is not editable text, which typed digits would be appended to. */
  defaultInput?: string;
  secret?: boolean;
  required?: boolean;
}

/** Prompts until `parse` accepts the input. Returns undefined for empty input, unless `required` or `defaultInput` is set. */
async function promptForValue<Value>(
  { secret, required, message, defaultInput }: Question,
  parse: (input: string) => Value,
): Promise<Value | undefined> {
  const validate = (input = ""): string | undefined => {
    try {
      if (input.trim() !== "" || required) parse(input);
      return undefined;
    } catch (error) {
      return getErrorMessage(error);
    }
  };
  const input =
    requireAnswer(
      await (secret ? prompts.password : prompts.text)({ message, validate, defaultValue: defaultInput ?? " " }),
    ) ?? "";
  const answer = input.trim() === "" ? defaultInput : input;
  return answer === undefined ? undefined : parse(answer);
}

/** Asks a question unless it has been answered, and then saves the draft. `prompt` stores its answer. */
type AskOnce = (id: string, prompt: () => Promise<unknown>) => Promise<void>;

async function promptForKeyDoors(current: CurrentSetup): Promise<string[]> {
  const options = current.doors
    .filter(({ free }) => !free)
    .map(({ name, hasKey }) => ({
      value: name,
      label: hasKey ? `${name} (has a key; choose it to replace that)` : name,
    }));
  return requireAnswer(
    await prompts.multiselect<typeof options, string>({
      message: "Which providers do you have keys for? (space selects, enter continues)",
      options,
      required: !current.doors.some(({ hasKey, live }) => hasKey || live),
    }),
  );
}

async function promptForKeys(draft: InitDraft, current: CurrentSetup, askOnce: AskOnce): Promise<void> {
  const { keys } = draft.answers;
  if (keys.size === 0) await askOnce("doors", async () => (draft.keyDoors = await promptForKeyDoors(current)));
  for (const door of draft.keyDoors ?? []) {
    const question = { message: `Your ${door} API key`, secret: true, required: true };
    await askOnce(
      `key ${door}`,
      async () => keys.has(door) || keys.set(door, (await promptForValue(question, parseKey))!),
    );
  }
}

async function promptForCaps(answers: InitAnswers, current: CurrentSetup, askOnce: AskOnce): Promise<void> {
  const promptForCap = (message: string, defaultUsd: number): Promise<number | undefined> =>
    promptForValue(
      { message: `${message} (enter for ${defaultUsd})`, defaultInput: String(defaultUsd) },
      parseUsdInput,
    );
  await askOnce("daily", async () => {
    const message = "The most that all agents together may spend in a day, in dollars";
    answers.dailyCapUsd ??= await promptForCap(message, current.dailyCapUsd ?? DEFAULT_DAILY_CAP_USD);
  });
  await askOnce("monthly", async () => {
    const defaultUsd = current.monthlyCapUsd ?? Math.ceil(answers.dailyCapUsd! * DAILY_CAPS_PER_MONTH);
    answers.monthlyCapUsd ??= await promptForCap("And in a month", defaultUsd);
  });
}

/** Resolves with null for every client. */
async function promptForClient(agent: string, doorNames: string[]): Promise<string | null> {
  const options = [
    { value: "", label: "Something else, or several: print every client's settings" },
    ...CLIENTS.map(({ command, label }) => ({ value: command, label })),
    ...doorNames.map((door) => ({ value: `${door}-sdk`, label: `A program that calls ${door} through an SDK` })),
  ];
  return (
    requireAnswer(await prompts.select<typeof options, string>({ message: `What does ${agent} run?`, options })) || null
  );
}

async function promptForAgents(answers: InitAnswers, current: CurrentSetup, askOnce: AskOnce): Promise<void> {
  const isFirstAgent = current.agents.length === 0;
  const message = isFirstAgent
    ? "Names for your agents, such as: claude, scout"
    : `More agents, besides ${current.agents.join(", ")}? (enter for none)`;
  if (answers.agents.length === 0)
    await askOnce(
      "agents",
      async () => (answers.agents = (await promptForValue({ message, required: isFirstAgent }, parseAgents)) ?? []),
    );

  const doorNames = listDoorsToEnable(answers, current).map(({ name }) => name);
  for (const agent of listNewAgents(answers, current)) {
    const key = agent.toLowerCase();
    if (getAgentAnswer(answers.agentClients, agent) === undefined && !findClient(agent))
      await askOnce(`client ${key}`, async () => (answers.agentClients[key] = await promptForClient(agent, doorNames)));
    const question = { message: `The most that ${agent} may spend in a day (enter for no cap of its own)` };
    if (getAgentAnswer(answers.agentDailyCapsUsd, agent) === undefined)
      await askOnce(
        `cap ${key}`,
        async () => (answers.agentDailyCapsUsd[key] = (await promptForValue(question, parseUsdInput)) ?? null),
      );
  }
}

/** A flag takes precedence over the answer that was given before. */
async function resumeOrCreateDraft(flagAnswers: InitAnswers, home: Home): Promise<InitDraft> {
  const draft = readDraft(home);
  if (draft && (await promptForConfirmation("Resume the setup that was not finished, with its answers?", true)))
    return { ...draft, answers: mergeAnswers(draft.answers, flagAnswers) };
  deleteDraft(home);
  return { answers: flagAnswers, answeredIds: [] };
}

/** Prompts for each answer that no flag provides. Each answer is saved, so that a cancelled setup can be resumed. */
export async function promptForMissingAnswers(
  flagAnswers: InitAnswers,
  current: CurrentSetup,
  home: Home,
): Promise<InitAnswers> {
  prompts.intro("Purser setup. Nothing can spend until you commit one plan with your PIN.");
  const draft = await resumeOrCreateDraft(flagAnswers, home);
  const { answers, answeredIds } = draft;
  const askOnce: AskOnce = async (id, prompt) => {
    if (answeredIds.includes(id)) return;
    await prompt();
    answeredIds.push(id);
    saveDraft(home, draft);
  };

  await promptForKeys(draft, current, askOnce);
  await promptForCaps(answers, current, askOnce);
  await promptForAgents(answers, current, askOnce);
  await askOnce("web search", async () => {
    answers.webSearch ??= await promptForConfirmation(
      "Do they use a provider's own web search? (Claude Code and Codex do by default)",
      current.doors.some(({ toolAllowanceUsd }) => toolAllowanceUsd !== null),
    );
  });
  if (!answers.feeds && !current.hasFeeds && answers.prices.length === 0) {
    const hosts = PUBLIC_FEEDS.map(({ url }) => new URL(url).host).join(" and ");
    await askOnce("feeds", async () => {
      if (await promptForConfirmation(`Take prices from the public lists at ${hosts}, and check them daily?`, true))
        answers.feeds = [...PUBLIC_FEEDS];
    });
  }
  if (!current.hasBot) {
    const message = "A Telegram bot token: send /newbot to @BotFather (enter to skip; alerts are then only logged)";
    await askOnce(
      "bot",
      async () => (answers.botToken ??= await promptForValue({ message, secret: true }, parseBotToken)),
    );
  }
  return answers;
}

function parseTokenLimit(input: string): number {
  if (!/^[1-9]\d{0,2}([,.' ]?\d{3}){0,2}$/.test(input.trim()))
    throw createValidationError("limit", `"${input}" is not a whole number, such as 16384`);
  return Number(input.replace(/\D/g, ""));
}

/** Prompts for the prices of a `door` that has no observed prices. */
export async function promptForPrices(door: string): Promise<PriceSetStep[]> {
  const prices: PriceSetStep[] = [];
  for (;;) {
    const message = `A model on ${door}, then dollars per million tokens in and out, such as: my-model 2.50 10 (enter when done)`;
    const price = await promptForValue({ message }, (input) => parsePriceArguments(`${door} ${input}`));
    if (!price) return prices;
    const maxOutputTokens = await promptForValue(
      { message: "Its output limit in tokens, for calls that set none (enter to skip)" },
      parseTokenLimit,
    );
    prices.push({ ...price, points: price.points.map((point) => ({ ...point, maxOutputTokens })) });
  }
}
