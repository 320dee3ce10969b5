import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { buildPath, type Connection } from "../../client/connection";
import { PurserError as ClientError, hasErrorCode, isOutageError } from "../../client/errors";
import { resolveHome } from "../../config/home";
import type { AgentList } from "../../contracts/agents";
import type { CreatedToken, RevokedToken } from "../../contracts/tokens";
import { createValidationError, PurserError } from "../../lib/errors";
import { formatUsd } from "../../lib/money";
import { fetchLiveDoors, resolveAgentDoors } from "../agent-settings";
import { addChildTokenOptions, buildTokenRequest, type ChildTokenFlags } from "../child-token-options";
import { type Client, findClient, TOKEN_VARIABLE } from "../client-recipes";
import { isWorkerAbsentError } from "../errors";
import { addExamples, formatUtcTime } from "../output";
import { listBypassWarnings } from "../run/bypass-warnings";
import { runProgram } from "../run/child-process";
import { buildLaunch, identifyProgram } from "../run/launch";
import { connectForRun } from "../run/run-connection";
import { removeSecrets } from "../run/secrets";

interface RunFlags extends ChildTokenFlags {
  agent?: string;
}

/** The last call is booked just after its response ends, and a worker may be restarting. */
const REVOKE_TIMEOUT_MS = 3000;
const REVOKE_INTERVAL_MS = 50;

/** Standard output belongs to the program. */
const printNote = (text: string): void => console.error(`purser: ${text}`);

/** Repeats the request until no call of the token is open, or `REVOKE_TIMEOUT_MS` has passed. */
async function revokeToken(connection: Connection, tokenId: string): Promise<RevokedToken> {
  const path = buildPath`/routing-spend/tokens/${tokenId}`;
  for (const deadline = performance.now() + REVOKE_TIMEOUT_MS; ; await delay(REVOKE_INTERVAL_MS)) {
    try {
      const cost = await connection.send<RevokedToken>({ method: "DELETE", path });
      if (cost.heldUsd === 0 || performance.now() > deadline) return cost;
    } catch (error) {
      const isTransient = isWorkerAbsentError(error) || isOutageError(error);
      if (!isTransient || performance.now() > deadline) throw error;
    }
  }
}

function formatCost({ costUsd, heldUsd }: RevokedToken, budgetUsd: number | undefined): string {
  const total = `${formatUsd(costUsd)}${budgetUsd === undefined ? "" : ` of its ${formatUsd(budgetUsd)} budget`}`;
  if (heldUsd > 0)
    return `This run cost up to ${total}, including ${formatUsd(heldUsd)} for calls that are still open.`;
  const note = costUsd === 0 ? " If it used a paid model, those calls were refused or bypassed Purser." : "";
  return `This run cost ${total}.${note}`;
}

/** The agent that is named after `client`. Only the admin token can select one. */
async function findClientAgent(connection: Connection, client: Client): Promise<string | undefined> {
  try {
    const { agents } = await connection.get<AgentList>("/agents");
    return agents.find(({ name }) => findClient(name) === client)?.name;
  } catch (error) {
    if (hasErrorCode(error, "forbidden")) return undefined;
    throw error;
  }
}

async function runCommand(argv: string[], flags: RunFlags, umask: number): Promise<void> {
  if (argv[0]!.trim() === "") throw createValidationError("command", "must not be empty");
  const request = buildTokenRequest(flags, flags.agent);
  const connection = await connectForRun(printNote);
  const liveDoors = await fetchLiveDoors(connection).catch((error: unknown) => {
    if (!process.env[TOKEN_VARIABLE] || !hasErrorCode(error, "unauthorized")) throw error;
    throw new PurserError("unauthorized", `The token in ${TOKEN_VARIABLE} is unknown, revoked or expired.`);
  });
  // The program reaches the worker as this command does, so it needs no certificate for `publicUrl`.
  const doors = resolveAgentDoors(liveDoors, connection.url);
  const program = identifyProgram(argv, doors);
  const env = removeSecrets(
    process.env,
    resolveHome(process.env),
    doors.map(({ name }) => name),
  );
  for (const warning of listBypassWarnings(program, doors, process.env)) printNote(`Warning: ${warning}`);

  if (program.client) request.agent ??= await findClientAgent(connection, program.client);
  const { tokenId, token, expiresAt } = await connection.post<CreatedToken>("/routing-spend/tokens", request);
  let hasStarted = false;
  try {
    const { exitCode, spawnProblem } = await runProgram(
      buildLaunch(program, env, { doors, url: connection.url, token }),
      umask,
    );
    process.exitCode = exitCode;
    hasStarted = spawnProblem === undefined;
    if (spawnProblem) printNote(spawnProblem);
  } finally {
    await revokeToken(connection, tokenId).then(
      (cost) => hasStarted && printNote(formatCost(cost, flags.budget === undefined ? undefined : request.budgetUsd)),
      (error: unknown) => {
        if (!(error instanceof ClientError)) throw error;
        printNote(
          `Token ${tokenId} could not be revoked. It expires by ${formatUtcTime(expiresAt)} UTC. ${error.message}`,
        );
      },
    );
  }
}

export function defineCommand(command: Command, { userUmask }: { userUmask: number }): void {
  // Every option after the program's name belongs to the program, with or without `--`.
  command.parent!.enablePositionalOptions();
  addExamples(command, [
    "run --budget 2 -- claude",
    'run --agent coder --budget 5 --tag project=apollo -- codex exec "Fix the tests"',
    "run --budget 0.50 -- python agent.py",
  ])
    .usage("[options] -- COMMAND…")
    .argument("<command...>", "the program and its arguments")
    .option(
      "--agent <name>",
      "spend as this agent, under its caps and options (default: the one named after the client, or admin)",
    );
  addChildTokenOptions(command)
    .passThroughOptions()
    .action((argv: string[], flags: RunFlags) => runCommand(argv, flags, userUmask));
}
