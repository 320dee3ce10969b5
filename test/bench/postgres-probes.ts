import fs from "node:fs";

const CLOCK_TICK_MS = 10;

/** The CPU time of the server whose postmaster is `pid`, with its running and exited backends and autovacuum workers. */
export function readServerCpuMs(pid: number) {
  let ticks = 0;
  for (const name of fs.readdirSync("/proc").filter((entry) => /^\d+$/.test(entry))) {
    const fields = readProcessStatFields(name);
    if (Number(name) === pid || Number(fields[1]) === pid)
      ticks += fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
  }
  return ticks * CLOCK_TICK_MS;
}

/** The fields after the command name, or none if the process has exited. */
function readProcessStatFields(pid: string) {
  try {
    return fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return [];
    throw error;
  }
}

/**
 * Returns an array that receives each write batch of `driver`. The server takes the lock half a round trip before
 * `begin` resolves, and frees it half a round trip before `commit` does, so their difference is the lock's duration.
 */
export function recordBatches(driver) {
  const batches: { roundTripCount: number; lockMs: number }[] = [];
  const [begin, run, commit] = ["begin", "run", "commit"].map((name) => driver[name].bind(driver));
  let [roundTripCount, lockedAt] = [0, undefined];
  driver.begin = async (mode, ...args) => {
    const rows = await begin(mode, ...args);
    [roundTripCount, lockedAt] = [1, mode === "write" ? performance.now() : undefined];
    return rows;
  };
  driver.run = (statements) => (roundTripCount++, run(statements));
  driver.commit = async (statements) => {
    await commit(statements);
    if (lockedAt) batches.push({ roundTripCount: roundTripCount + 1, lockMs: performance.now() - lockedAt });
  };
  return batches;
}
