import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { getErrorMessage, PurserError } from "../lib/errors";

export const PRIVATE_FILE_MODE = 0o600;
export const PRIVATE_DIRECTORY_MODE = 0o700;

export interface Home {
  directory: string;
  databaseFile: string;
  /** Created with the first database, so that a deleted database is not mistaken for a first start. */
  databaseMarker: string;
  envFile: string;
  settingsFile: string;
  backupDirectory: string;
}

/** pm2, systemd and `.env` do not expand a tilde. */
export const expandTilde = (filePath: string): string => filePath.replace(/^~(?=$|\/)/, os.homedir());

export function resolveHome(env: NodeJS.ProcessEnv): Home {
  const directory = path.resolve(expandTilde(env.PURSER_HOME || "~/.purser"));
  return {
    directory,
    databaseFile: path.join(directory, "purser.db"),
    databaseMarker: path.join(directory, ".has-database"),
    envFile: path.join(directory, ".env"),
    settingsFile: path.join(directory, "purser.yaml"),
    backupDirectory: path.join(directory, "backups"),
  };
}

/** The paths in `home` that other users can access, each with its expected mode. */
export function findExposedPaths(home: Home): { file: string; mode: number }[] {
  const { directory, backupDirectory, envFile, settingsFile, databaseFile } = home;
  return [
    directory,
    backupDirectory,
    envFile,
    settingsFile,
    databaseFile,
    `${databaseFile}-wal`,
    `${databaseFile}-shm`,
  ].flatMap((file) => {
    const stats = fs.statSync(file, { throwIfNoEntry: false });
    if (!stats || (stats.mode & 0o077) === 0) return [];
    return [{ file, mode: stats.isDirectory() ? PRIVATE_DIRECTORY_MODE : PRIVATE_FILE_MODE }];
  });
}

/** Creates the home directory if it is missing, and restricts its permissions to the current user. */
export function prepareHome(home: Home): void {
  try {
    fs.mkdirSync(home.directory, { recursive: true, mode: PRIVATE_DIRECTORY_MODE });
    fs.accessSync(home.directory, fs.constants.W_OK);
    for (const { file, mode } of findExposedPaths(home)) fs.chmodSync(file, mode);
  } catch (error) {
    throw new PurserError("bad_setting", `PURSER_HOME: cannot write to ${home.directory} (${getErrorMessage(error)}).`);
  }
}

/** Reads UTF-8 text, removing a BOM and normalising line endings and non-breaking spaces. Returns "" for a missing file. */
export function readTextFile(file: string): string {
  if (!fs.existsSync(file)) return "";
  try {
    return new TextDecoder().decode(fs.readFileSync(file)).replace(/\r\n?/g, "\n").replaceAll("\u00a0", " ");
  } catch (error) {
    throw new PurserError("bad_setting", `Cannot read ${file}: ${getErrorMessage(error)}`);
  }
}

/** Atomically replaces `file`, with mode `PRIVATE_FILE_MODE`. */
export function writePrivateFile(file: string, text: string): void {
  const temporaryFile = `${file}.${process.pid}.tmp`;
  fs.writeFileSync(temporaryFile, text, { mode: PRIVATE_FILE_MODE, flush: true });
  fs.renameSync(temporaryFile, file);
}
