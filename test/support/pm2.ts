import { expect } from "vitest";
import { createTempDirectory, registerCleanup } from "./helpers";
import { spawnProcess } from "./processes";

/** Returns a function that runs a pm2 command, against a private daemon that is killed when the test ends. */
export function createPm2Runner(workerEnv) {
  const env = { ...workerEnv, PM2_HOME: createTempDirectory(), PM2_DISCRETE_MODE: "true" };
  const runPm2 = async (...args) => {
    const result = await spawnProcess(process.execPath, [require.resolve("pm2/bin/pm2"), ...args], { env }).ended;
    expect(result.code, result.stderr).toBe(0);
    return result.stdout;
  };
  registerCleanup(() => runPm2("kill"));
  return runPm2;
}
