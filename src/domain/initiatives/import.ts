import fs from "node:fs";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import { readTextFile } from "../../config/home";
import type { Settings } from "../../config/settings";
import type { Alert, AlertFields } from "../../contracts/alerts";
import { importedInitiativeSchema } from "../../contracts/initiatives/requests";
import type { Store } from "../../db/store";
import type { Clock } from "../../lib/clock";
import { getJsonErrorOffset, hasErrorCode, parseInput, PurserError } from "../../lib/errors";
import type { Logger } from "../../lib/logger";
import { hashSecret } from "../../lib/secrets";
import { truncate } from "../../lib/text";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import { renderAlert } from "../alerts/alert-renderer";
import type { Outbox } from "../alerts/outbox";
import { createInitiative } from "./edits";
import type { InitiativeStore } from "./initiative-store";

const FILE_NAME = "initiatives.json";
const MAX_FILE_BYTES = 8 * 1024 * 1024;
const MAX_ENTRIES = 10_000;
const BATCH_SIZE = 25;
const MAX_REPORTED_PROBLEMS = 50;
const MAX_REPORTED_ID_LENGTH = 100;

type ImportProblem = AlertFields<"initiatives-import">["problems"][number];

export interface InitiativeImportDependencies {
  settings: Pick<Settings, "home">;
  store: Store;
  clock: Clock;
  log: Logger;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
}

const createFileError = (problem: string): PurserError =>
  new PurserError("bad_setting", `Nothing was imported: ${problem}.`);

function readEntries(filePath: string): unknown[] {
  const stats = fs.statSync(filePath, { throwIfNoEntry: false });
  if (!stats) return [];
  if (stats.size > MAX_FILE_BYTES)
    throw createFileError(`it is larger than the limit of ${MAX_FILE_BYTES / 1024 / 1024} MiB`);
  const text = readTextFile(filePath);
  if (text.trim() === "") throw createFileError("it is empty");

  let content: { initiatives?: unknown } | null;
  try {
    content = JSON.parse(text) as typeof content;
  } catch (error) {
    const offset = getJsonErrorOffset(error);
    const location = offset === undefined ? "" : `, at line ${text.slice(0, offset).split("\n").length}`;
    throw createFileError(`it is not valid JSON in UTF-8${location}`);
  }
  const entries = content?.initiatives;
  if (!Array.isArray(entries)) throw createFileError('it must have the form {"initiatives": [...]}');
  if (entries.length > MAX_ENTRIES)
    throw createFileError(`it has ${entries.length} entries, and the limit is ${MAX_ENTRIES}`);
  return entries;
}

function getEntryId(entry: unknown): string | undefined {
  const id = (entry as { id?: unknown } | null)?.id;
  return typeof id === "string" ? id : undefined;
}

/** Logs the problems on every import, but raises an alert only when they differ from the last alert's. */
async function reportProblems(dependencies: InitiativeImportDependencies, problems: ImportProblem[]): Promise<void> {
  const { store, log, outbox, alertDeduplicator } = dependencies;
  const alert: Alert<"initiatives-import"> = {
    kind: "initiatives-import",
    fields: { fileName: FILE_NAME, problemCount: problems.length, problems: problems.slice(0, MAX_REPORTED_PROBLEMS) },
  };
  const { text } = renderAlert(alert);
  log.warn(text);
  await store.write((transaction) => {
    if (alertDeduplicator.claim(transaction, alert.kind, hashSecret(text))) outbox.raise(transaction, alert);
  });
}

/** Imports `initiatives.json` from the data directory, and never writes it. Skips every id that has ever been stored. */
export async function importInitiatives(
  dependencies: InitiativeImportDependencies,
  initiativeStore: InitiativeStore,
): Promise<void> {
  const { settings, store, clock, log } = dependencies;
  const problems: ImportProblem[] = [];
  const seenIds = new Set<string>();
  let importedCount = 0;

  async function importEntry(entry: unknown, index: number): Promise<void> {
    const id = getEntryId(entry);
    const addProblem = (message: string): void => {
      problems.push({ entry: { index, id: id && truncate(id, MAX_REPORTED_ID_LENGTH) }, message });
    };
    if (typeof entry !== "object" || entry === null) return addProblem("is not an object");
    if (id !== undefined) {
      if (seenIds.has(id)) return addProblem("an earlier entry has the same id");
      seenIds.add(id);
      if (await initiativeStore.readLatestFlow(id)) return;
    }
    try {
      const { createdAt, updatedAt, lastTouchedAt, ...input } = parseInput(importedInitiativeSchema, entry);
      const now = new Date(clock.now()).toISOString();
      const initiative = {
        ...createInitiative(input, now, { timestampPhases: false }),
        createdAt: createdAt ?? now,
        updatedAt: updatedAt ?? lastTouchedAt ?? now,
        lastTouchedAt: lastTouchedAt ?? updatedAt ?? now,
      };
      await store.write((transaction) => {
        if (!initiativeStore.findLatestFlow(transaction, input.id))
          initiativeStore.save(transaction, initiative, undefined, { enforceQuotas: false });
      });
      importedCount++;
    } catch (error) {
      if (!hasErrorCode(error, "invalid_argument")) throw error;
      addProblem(error.message);
    }
  }

  try {
    const entries = readEntries(path.join(settings.home.directory, FILE_NAME));
    for (let startIndex = 0; startIndex < entries.length; startIndex += BATCH_SIZE) {
      const batch = entries.slice(startIndex, startIndex + BATCH_SIZE);
      // `setImmediate` yields to the event loop even if every entry of the batch is skipped.
      await Promise.all([...batch.map((entry, offset) => importEntry(entry, startIndex + offset)), setImmediate()]);
    }
  } catch (error) {
    if (!hasErrorCode(error, "bad_setting")) throw error;
    problems.push({ message: error.message });
  }

  if (importedCount > 0) log.info(`Initiatives imported from ${FILE_NAME}: ${importedCount}.`);
  if (problems.length > 0) await reportProblems(dependencies, problems);
}
