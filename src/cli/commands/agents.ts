import { type Command, Option } from "commander";
import { buildPath } from "../../client/connection";
import type { AgentList, AgentView, RevokedAgent } from "../../contracts/agents";
import { MAX_OVERLAP_SECONDS, type PlanInput } from "../../contracts/plans";
import type { Status } from "../../contracts/status";
import { formatTags, parseTagPairs } from "../../contracts/tags";
import type { CreatedToken } from "../../contracts/tokens";
import type { AgentOptions } from "../../domain/auth/agents";
import { parseDurationSeconds } from "../../lib/duration";
import { createValidationError, PurserError } from "../../lib/errors";
import { formatTime } from "../../lib/time-zone";
import {
  type ClientChoice,
  fetchAgentDoors,
  formatAgentSettings,
  formatClientSettings,
  parseClientChoice,
} from "../agent-settings";
import { addChildTokenOptions, buildTokenRequest, type ChildTokenFlags } from "../child-token-options";
import { type AgentDoor, describeMissingDoor, TOKEN_VARIABLE } from "../client-recipes";
import { addExamples, addJsonOption, formatUtcTime, type JsonOption, printLine, printResult } from "../output";
import { runPlan } from "../run-plan";
import { formatTable } from "../table";
import { connectToWorker } from "../worker-connection";

interface AgentFlags {
  keepOutputLimit?: boolean;
  clampOutput?: boolean;
  topUpWait?: string;
  /** False for `--no-tag`. */
  tag?: string[] | false;
  /** False for `--no-allowed-models`. */
  allowedModels?: string[] | false;
}

interface ClientOption {
  client?: string;
}

const addClientOption = (command: Command): Command =>
  command.option("--client <client>", "print only the settings of claude, codex, gemini, opencode or DOOR-sdk");

function addAgentOptions(command: Command): Command {
  return command
    .argument("<name>", "letters, digits, dots, dashes and underscores")
    .option("--keep-output-limit", "do not lower a large output limit to a share of the budget")
    .option("--no-keep-output-limit", "lower it, but not below 8,192 tokens (the default)")
    .option("--clamp-output", "near a cap, lower the limit as far as 16 tokens instead of refusing the call")
    .option("--no-clamp-output", "refuse such a call (the default)")
    .option("--top-up-wait <seconds>", "at a cap, keep a call waiting this long for a top-up (0 to 240)")
    .option(
      "--tag <key=value>",
      "tag all of its calls; repeat it for each tag",
      (pair, pairs: string[] | false = []) => [...(pairs || []), pair],
    )
    .option("--no-tag", "remove its tags")
    .option(
      "--allowed-models <ids>",
      'the only models that it may call, such as "gpt-4o-mini,claude-*-haiku*"',
      (text, ids: string[] | false = []) => [...(ids || []), ...(text.match(/[^\s,;]+/g) ?? [])],
    )
    .option("--no-allowed-models", "let it call any model (the default)");
}

function parseAgentOptions({ topUpWait, tag, allowedModels, ...otherFlags }: AgentFlags): Partial<AgentOptions> {
  const flags = {
    ...otherFlags,
    allowedModels: allowedModels === false ? null : allowedModels,
    tags: tag === undefined ? undefined : parseTagPairs(tag || [], "--tag"),
  };
  if (topUpWait === undefined) return flags;
  const seconds = /^\s*(\d+) ?s?\s*$/i.exec(topUpWait)?.[1];
  if (seconds === undefined)
    throw createValidationError("--top-up-wait", `"${topUpWait}" is not a whole number of seconds, such as 120`);
  return { ...flags, topUpWaitSeconds: Number(seconds) };
}

/** Only the options that differ from their defaults. */
function formatOptions({ allowedModels, keepOutputLimit, clampOutput, topUpWaitSeconds, tags }: AgentView): string {
  return [
    allowedModels && `only ${allowedModels.join(", ")}`,
    keepOutputLimit && "keeps output limit",
    clampOutput && "clamps output",
    topUpWaitSeconds > 0 && `waits ${topUpWaitSeconds} s for a top-up`,
    formatTags(tags),
  ]
    .filter(Boolean)
    .join("; ");
}

async function listAgents(options: JsonOption): Promise<void> {
  const connection = await connectToWorker();
  const [agentList, status] = await Promise.all([
    connection.get<AgentList>("/agents"),
    connection.get<Status>("/status"),
  ]);
  const formatUse = (usedAt: number | null): string =>
    usedAt === null ? "never" : formatTime(usedAt, status.timezone);
  const formatRow = (agent: AgentView): string[] => [
    agent.name,
    formatTime(agent.addedAt, status.timezone),
    formatUse(agent.lastUsedAt),
    formatOptions(agent),
    status.freezes.some(({ scope }) => scope === "all" || scope === `agent:${agent.name}`) ? "frozen" : "",
  ];
  const describePreviousTokens = ({ name, previousTokens }: AgentView): string[] =>
    previousTokens.map(
      ({ expiresAt, lastUsedAt }) =>
        `A previous token of ${name} works until ${formatTime(expiresAt, status.timezone)}. Last used: ${formatUse(lastUsedAt)}.`,
    );
  printResult(agentList, options, ({ agents }) =>
    agents.length === 0
      ? "There is no agent. Add one with `purser agents add NAME`."
      : [
          formatTable(["Agent", "Added", "Token last used", "Options", ""], agents.map(formatRow)),
          ...agents.flatMap(describePreviousTokens),
        ].join("\n"),
  );
}

const parseClientOption = (text: string | undefined, doors: AgentDoor[]): ClientChoice | undefined =>
  text === undefined
    ? undefined
    : parseClientChoice(
        text,
        doors.map(({ name }) => name),
      );

/** Commits a plan that creates one token, and prints the settings that use it. */
async function issueToken(request: PlanInput, clientName: string | undefined): Promise<void> {
  const connection = await connectToWorker();
  // The token is shown only once, so every step that can fail precedes its creation.
  const doors = await fetchAgentDoors(connection);
  const client = parseClientOption(clientName, doors);
  const [name, token] = Object.entries((await runPlan(request, connection)).tokens!)[0]!;
  printLine(`\n${formatAgentSettings({ name, token, doors, client })}`);
}

/** Purser stores only a hash of the agent's token, so the settings read it from a variable, or use a new child token. */
async function printAgentEnv(
  name: string,
  { client: clientName, ...flags }: ClientOption & ChildTokenFlags,
): Promise<void> {
  const connection = await connectToWorker();
  const [doors, { agents }] = await Promise.all([fetchAgentDoors(connection), connection.get<AgentList>("/agents")]);
  const agent = agents.find((candidate) => candidate.name.toLowerCase() === name.toLowerCase());
  if (!agent) throw createValidationError("name", `no agent found with name "${name}"`);
  const client = parseClientOption(clientName, doors);
  if (client && "command" in client && !client.buildRecipe(doors, ""))
    throw new PurserError("conflict", describeMissingDoor(client));

  let heading = `# First set ${TOKEN_VARIABLE} to the token of ${agent.name}. With --budget, this prints a child token instead.`;
  let token = `\${${TOKEN_VARIABLE}:?}`;
  if (Object.keys(flags).length > 0) {
    const child = await connection.post<CreatedToken>("/routing-spend/tokens", buildTokenRequest(flags, agent.name));
    heading = `# Child token ${child.tokenId} of ${agent.name}, valid until ${formatUtcTime(child.expiresAt)} UTC.`;
    token = child.token;
  }
  printLine(`${heading}\n\n${formatClientSettings({ name: agent.name, token, doors, client })}`);
}

export function defineCommand(command: Command): void {
  addExamples(command, [
    "agents",
    "agents add scout",
    "agents add coder --clamp-output --top-up-wait 120",
    "agents update coder --no-clamp-output",
    "agents update scout --tag team=research",
    'agents update support --allowed-models "gpt-4o-mini,claude-*-haiku*"',
    "agents rotate scout --overlap 1h",
    "agents env coder --client codex",
    "agents revoke scout",
  ]);

  addJsonOption(command.command("list", { isDefault: true }))
    .description("List the agents that hold a token")
    .allowExcessArguments(false)
    .action(listAgents);

  addClientOption(addAgentOptions(command.command("add")))
    .description("Add an agent, and print the settings to give it (PIN)")
    .action((name: string, { client, ...flags }: AgentFlags & ClientOption) =>
      issueToken({ action: "agent-add", name, ...parseAgentOptions(flags) }, client),
    );

  addAgentOptions(command.command("update"))
    .description("Change an agent's options (PIN)")
    .action(async (name: string, options: AgentFlags) => {
      if (Object.keys(options).length === 0)
        throw createValidationError(
          "options",
          "give --[no-]keep-output-limit, --[no-]clamp-output, --tag, --allowed-models or --top-up-wait",
        );
      await runPlan({ action: "agent-update", name, ...parseAgentOptions(options) });
    });

  addClientOption(command.command("rotate"))
    .description("Replace an agent's token. Its options, caps and history are kept. (PIN)")
    .argument("<name>")
    .addOption(
      new Option("--overlap [duration]", "keep the previous token valid for this long, such as 90s or 2d").preset("1h"),
    )
    .action((name: string, { overlap = "0", client }: ClientOption & { overlap?: string }) => {
      const overlapSeconds = parseDurationSeconds(overlap, "--overlap", { min: 0, max: MAX_OVERLAP_SECONDS });
      return issueToken({ action: "agent-rotate", name, overlapSeconds }, client);
    });

  addChildTokenOptions(addClientOption(command.command("env")))
    .description("Print the settings that point a client at Purser, as a shell script")
    .argument("<name>")
    .action(printAgentEnv);

  command
    .command("revoke")
    .description("Revoke an agent's token immediately. Its caps and history are kept.")
    .argument("<name>")
    .action(async (name: string) => {
      const revoked = await (
        await connectToWorker()
      ).send<RevokedAgent>({
        method: "DELETE",
        path: buildPath`/agents/${name}`,
      });
      printLine(`The token of ${revoked.name} is revoked. \`purser agents add ${revoked.name}\` creates a new one.`);
    });
}
