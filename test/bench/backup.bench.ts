import { execFileSync } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import Database from "better-sqlite3";
import { findPostgresDirectory } from "../../scripts/postgres-directory";
import { startPostgresServer } from "../support/postgres-server";
import { createScratchDirectory, runBenchmark, seedHistory, spawnBackgroundProcess } from "./fixture";
import { formatNumber, hasFlag, measureMs, printResult } from "./measure";

const CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
// Every window of the seeded calendar starts at the first call, but only the lifetime totals are seeded.
const FILL_TOTALS_SQL = `INSERT INTO totals SELECT scope, column1, serial, booked_nanos, held_nanos
  FROM totals, (VALUES ('hourly'), ('daily'), ('weekly'), ('monthly'))`;

/** The resident memory of the process `rootPid` and its children. */
function readResidentMegabytes(rootPid: number) {
  const lines = execFileSync("ps", ["-A", "-o", "pid=,ppid=,rss="], { encoding: "utf8" }).split("\n");
  const processes = lines.map((line) => line.trim().split(/\s+/).map(Number));
  return processes.reduce((sum, [pid, ppid, kib]) => (pid === rootPid || ppid === rootPid ? sum + kib / 1024 : sum), 0);
}

async function measureCommand(title: string, args: string[], env: object) {
  const child = spawnBackgroundProcess(process.execPath, ["bin/purser.js", ...args], { env });
  let peakMegabytes = 0;
  const timer = setInterval(() => (peakMegabytes = Math.max(peakMegabytes, readResidentMegabytes(child.pid))), 200);
  const durationMs = await measureMs(() => once(child, "exit"));
  clearInterval(timer);
  if (child.exitCode !== 0) throw new Error(`purser ${args[0]} exited with code ${child.exitCode}.`);
  printResult(title, `${formatNumber(durationMs / 1000)} s, ${formatNumber(peakMegabytes)} MB at the peak`);
}

runBenchmark(async () => {
  if (!findPostgresDirectory()) return printResult("Backups on PostgreSQL", "skipped: PostgreSQL is not installed");
  const sourceHome = createScratchDirectory();
  const sourceFile = path.join(sourceHome, "purser.db");
  seedHistory(sourceHome, CALL_COUNT);
  new Database(sourceFile).exec(FILL_TOTALS_SQL).close();
  const server = await startPostgresServer({ fsync: "on" });
  const env = { PURSER_HOME: createScratchDirectory(), PURSER_DATABASE_URL: server.url };
  const backupFile = path.join(sourceHome, "backup.db");
  try {
    const restoreTitle = `restore of ${formatNumber(CALL_COUNT)} calls into an empty PostgreSQL database`;
    await measureCommand(restoreTitle, ["restore", sourceFile], env);
    await measureCommand("verify", ["verify"], env);
    await measureCommand("backup", ["backup", backupFile], env);
    await measureCommand("restore over the same calls", ["restore", backupFile], env);
  } finally {
    await server.remove();
  }
});
