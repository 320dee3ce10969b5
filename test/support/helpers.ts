import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { onTestFinished } from "vitest";

export { findFreePort } from "./free-port";

// Vitest adds a listener for each test file that a process runs.
process.setMaxListeners(0);

const cleanups: (() => unknown)[] = [];
let isScheduled = false;

/** Runs `cleanup` when the test ends, in reverse order of registration, so a worker stops before its home is deleted. */
export function registerCleanup(cleanup: () => unknown) {
  cleanups.push(cleanup);
  if (isScheduled) return;
  isScheduled = true;
  onTestFinished(async () => {
    try {
      // A cleanup that spawns a process registers another cleanup.
      while (cleanups.length > 0) await cleanups.pop()();
    } finally {
      isScheduled = false;
    }
  });
}

export function createTempDirectory() {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), "purser-test-"));
  registerCleanup(() => fs.rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Polls `condition` until it returns a truthy value, and resolves with that value. */
export async function waitUntil<T>(condition: () => T | Promise<T>, timeoutMs = 90_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Condition not met after ${timeoutMs} ms: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

/** Optional recorded provider traffic, outside the repository. Tests that need it are skipped if it is absent. */
export const RECORDED_DATA_DIRECTORY = path.resolve(__dirname, "../../../shared/data");
export const hasRecordedData = fs.existsSync(RECORDED_DATA_DIRECTORY);
