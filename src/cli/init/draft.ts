// The answers of an interactive `init` that has not committed its plan. They include keys, so the file is private.
import fs from "node:fs";
import path from "node:path";
import { type Home, prepareHome, readTextFile, writePrivateFile } from "../../config/home";
import type { InitAnswers } from "./answers";

export interface InitDraft {
  answers: InitAnswers;
  /** The ids of the questions that have been answered, including those that were skipped with enter. */
  answeredIds: string[];
  /** The doors for which the operator has chosen to enter a key. */
  keyDoors?: string[];
}

const getDraftFile = (home: Home): string => path.join(home.directory, ".init-draft.json");

export function saveDraft(home: Home, draft: InitDraft): void {
  prepareHome(home);
  writePrivateFile(
    getDraftFile(home),
    JSON.stringify(draft, (_, value: unknown) => (value instanceof Map ? [...value] : value)),
  );
}

/** Returns undefined if there is no draft, or if its file is damaged. */
export function readDraft(home: Home): InitDraft | undefined {
  try {
    const draft = JSON.parse(readTextFile(getDraftFile(home))) as InitDraft;
    return { ...draft, answers: { ...draft.answers, keys: new Map(draft.answers.keys) } };
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

export function deleteDraft(home: Home): void {
  fs.rmSync(getDraftFile(home), { force: true });
}
