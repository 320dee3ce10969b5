import type { Command } from "commander";
import type { z } from "zod";
import { PurserError as ClientError } from "../../client/errors";
import type { freezeResponseSchema } from "../../contracts/budgets";
import { assertDatabaseExists } from "../../db/open-store";
import type { Scopes } from "../../domain/auth/scopes";
import { PendingFreezes } from "../../domain/spend/pending-freezes";
import type { Scope } from "../../domain/spend/scope";
import { SECOND_MS, systemClock } from "../../lib/clock";
import { hasErrorCode } from "../../lib/errors";
import { freezeDirectly } from "../../operations/direct-freeze";
import { isWorkerAbsentError } from "../errors";
import type { WithDatabase } from "../injected";
import { addExamples, colour, printLine, withProgress } from "../output";
import { withStore } from "../with-store";
import { getDatabaseLocation, isHomeWorker, resolveWorkerAddress, type WorkerAddress } from "../worker-address";

interface FreezeDependencies {
  withDatabase: WithDatabase<{ scopes: Scopes }>;
}

interface FreezeInput {
  targets: string[];
  reason: string | undefined;
}

/** Receives each scope as soon as it is frozen, because a later target may fail. */
type ReportFreeze = (result: { scope: string; alreadyFrozen: boolean }) => void;

// Exceeds the 5 s for which a worker waits for a locked database.
const REQUEST_TIMEOUT_MS = 15 * SECOND_MS;

const isAllScope = (target: string): boolean => target.trim().toLowerCase() === "all";

/** A tag's value can contain any character that a shell interprets. */
const quoteScope = (scope: string): string =>
  /^[\w:=.@-]+$/.test(scope) ? scope : `'${scope.replaceAll("'", "'\\''")}'`;

const isStorageError = (error: unknown): boolean =>
  hasErrorCode(error, "storage_failed") || hasErrorCode(error, "bad_database");

/** Resolving `all` loads no settings, so it is fast and works even if they are invalid. */
async function resolveScopes(targets: string[], { withDatabase }: FreezeDependencies): Promise<Scope[]> {
  if (targets.every(isAllScope)) return ["all"];
  return withDatabase(({ scopes }) =>
    targets.flatMap((target) => {
      const matches = scopes.findMatches(target);
      return matches.length > 0 ? matches : [scopes.resolve(target)];
    }),
  );
}

function freezeInDatabase(
  address: WorkerAddress,
  scopes: Scope[],
  reason: string | undefined,
): ReturnType<typeof freezeDirectly> {
  const requests = scopes.map((scope) => ({ scope, actor: "cli", reason }));
  return withStore(getDatabaseLocation(address), (store) => freezeDirectly(store, address.home, systemClock, requests));
}

async function freezeOverHttp(
  address: WorkerAddress,
  { targets, reason }: FreezeInput,
  reportFreeze: ReportFreeze,
): Promise<void> {
  const connection = (await import("../worker-connection")).connectToAddress(address, REQUEST_TIMEOUT_MS);
  for (const scope of targets) {
    const response = await connection.post<z.infer<typeof freezeResponseSchema>>("/routing-spend/freeze", {
      scope,
      reason,
    });
    for (const frozenScope of response.scopes)
      reportFreeze({ scope: frozenScope, alreadyFrozen: frozenScope === response.scope && response.alreadyFrozen });
  }
}

/** Uses the database first, which works even if the worker hangs or has another admin token. */
async function freezeRunningWorker(
  address: WorkerAddress,
  input: FreezeInput,
  dependencies: FreezeDependencies,
  reportFreeze: ReportFreeze,
): Promise<void> {
  try {
    const scopes = await resolveScopes(input.targets, dependencies);
    (await freezeInDatabase(address, scopes, input.reason)).forEach(reportFreeze);
  } catch (error) {
    if (!isStorageError(error) && !hasErrorCode(error, "bad_setting")) throw error;
    await freezeOverHttp(address, input, reportFreeze);
  }
}

async function freezeStoppedWorker(
  address: WorkerAddress,
  { targets, reason }: FreezeInput,
  dependencies: FreezeDependencies,
  reportFreeze: ReportFreeze,
): Promise<void> {
  const { home, url } = address;
  await assertDatabaseExists(getDatabaseLocation(address));
  const scopes = await resolveScopes(targets, dependencies);
  const results = await freezeInDatabase(address, scopes, reason).catch((error: unknown) => {
    const pendingFreezes = new PendingFreezes(home.directory);
    // A pending freeze would not stop the workers of a shared database.
    if (!isStorageError(error) || address.databaseUrl !== undefined) throw error;
    if (!scopes.every((scope) => pendingFreezes.trySave({ scope, actor: "cli" }))) throw error;
    return scopes.map((scope) => ({ scope, alreadyFrozen: false }));
  });
  results.forEach(reportFreeze);
  const destination =
    address.databaseUrl === undefined
      ? `${home.directory}, for the worker that starts there`
      : "the shared database, and applies to every worker";
  printLine(colour.yellow(`No worker answers at ${url}. The freeze is saved in ${destination}.`));
}

/** Freezes the worker that `purser status` shows. The local database is used only if it is that worker's. */
async function freezeTargets(
  input: FreezeInput,
  dependencies: FreezeDependencies,
  reportFreeze: ReportFreeze,
): Promise<void> {
  const address = await resolveWorkerAddress(process.env);
  if (address.isHomeWorkerRunning && (await isHomeWorker(address)))
    return freezeRunningWorker(address, input, dependencies, reportFreeze);
  // PURSER_PORT=0 selects a port at random, so like an invalid value it names no worker to ask.
  if (URL.canParse(address.url) && new URL(address.url).port !== "0") {
    try {
      return await freezeOverHttp(address, input, reportFreeze);
    } catch (error) {
      if (!isWorkerAbsentError(error) || !(await isHomeWorker(address))) throw error;
    }
  }
  return freezeStoppedWorker(address, input, dependencies, reportFreeze);
}

/** After a storage failure, the worker keeps the freeze in memory. */
function describeFailure(error: unknown, frozenCount: number): string {
  if (frozenCount > 0) return "THE OTHER SCOPES WERE NOT FROZEN.";
  return error instanceof ClientError && error.code === "storage_failed"
    ? "THE FREEZE IS NOT SAVED, and ends if the worker restarts."
    : "NOTHING WAS FROZEN.";
}

export function defineCommand(command: Command, dependencies: FreezeDependencies): void {
  addExamples(command, ["freeze", "freeze scout coder", 'freeze key:openai --reason "key leaked"'])
    .argument("[scopes...]", "all, key:NAME, agent:NAME, tag:KEY=VALUE, flow:ID, token:ID, or names without a prefix", [
      "all",
    ])
    .option("--reason <text>", "the reason, shown in the alert and the caps log")
    .action(async (targets: string[], { reason }: { reason?: string }) => {
      let frozenCount = 0;
      const freezing = freezeTargets({ targets, reason }, dependencies, ({ scope, alreadyFrozen }) => {
        frozenCount += 1;
        printLine(
          `${alreadyFrozen ? "Already frozen" : "Frozen"}: ${scope}. No new paid call is admitted until \`purser unfreeze ${quoteScope(scope)}\`.`,
        );
      });
      await withProgress("Freezing", freezing).catch((error: unknown) => {
        console.error(colour.red(describeFailure(error, frozenCount)));
        throw error;
      });
    });
}
