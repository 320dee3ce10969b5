import fs from "node:fs";
import path from "node:path";
import type { Database } from "better-sqlite3";
import { PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE } from "../config/home";
import { getErrorMessage, PurserError } from "../lib/errors";

/** Calls fsync, which makes the contents of a file or the entries of a directory durable. */
export function syncToDisk(fileOrDirectory: string): void {
  const descriptor = fs.openSync(fileOrDirectory, "r");
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** The temporary path of an incomplete copy of `target`. */
export const getPartialCopyPath = (target: string): string => `${target}.${process.pid}.partial`;

/** A file that gets its final name only once it is complete and on disk. */
export class PartialCopy {
  readonly file: string;

  constructor(
    private readonly sourceName: string,
    private readonly target: string,
  ) {
    this.file = getPartialCopyPath(target);
  }

  createEmptyFile(): void {
    fs.mkdirSync(path.dirname(this.target), { recursive: true, mode: PRIVATE_DIRECTORY_MODE });
    fs.writeFileSync(this.file, "", { mode: PRIVATE_FILE_MODE });
  }

  /** Uses VACUUM INTO, because SQLite's backup API restarts whenever another process writes. */
  copySnapshot(db: Database): void {
    db.prepare("VACUUM INTO ?").run(this.file);
  }

  renameToTarget(): void {
    syncToDisk(this.file);
    fs.renameSync(this.file, this.target);
    syncToDisk(path.dirname(this.target));
  }

  /** Deletes the file, and returns the error to throw for `cause`. */
  discardFile(cause: unknown): PurserError {
    if (fs.existsSync(this.file)) fs.rmSync(this.file);
    if (cause instanceof PurserError) return cause;
    const message = `Cannot copy ${this.sourceName} to ${this.target}: ${getErrorMessage(cause)}.`;
    return new PurserError("storage_failed", message);
  }
}

/** Copies a snapshot of `db`. On failure, `target` is not created. */
export function copyDatabase(db: Database, target: string): void {
  const copy = new PartialCopy(db.name, target);
  try {
    copy.createEmptyFile();
    copy.copySnapshot(db);
    copy.renameToTarget();
  } catch (error) {
    throw copy.discardFile(error);
  }
}
