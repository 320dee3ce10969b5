// It does not import vitest, so that the global setup, the simulator and the benchmark can use it.
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { findFreePort } from "./free-port";
import { findPostgresDirectory } from "../../scripts/postgres-directory";

export const POSTGRES_PASSWORD = "test-database-password";

const BIN_DIRECTORY = findPostgresDirectory();

/** PostgreSQL refuses to run as root. */
function getServerUser() {
  if (process.getuid() !== 0) return {};
  const readId = (option) => Number(execFileSync("id", [option, "nobody"], { encoding: "utf8" }));
  return { uid: readId("-u"), gid: readId("-g") };
}

/** Runs `sql` on a connection of its own, and resolves with the rows of its last statement. */
export async function runPostgresSql(url: string, sql: string) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return [await client.query(sql)].flat().at(-1).rows;
  } finally {
    await client.end();
  }
}

export const replaceDatabaseName = (url: string, name: string) => new URL(`/${name}`, url).href;

/**
 * Starts a server on loopback, in a temporary directory. `url` is its superuser's, for the database `postgres`.
 * `settings` override its configuration. Without `fsync: "on"`, its data survives `crash` but not a power failure.
 */
export async function startPostgresServer(settings: Record<string, string | number> = {}) {
  if (!BIN_DIRECTORY) throw new Error("PostgreSQL is not installed: no initdb in PATH or /usr/lib/postgresql.");
  const user = getServerUser();
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), "purser-postgres-"));
  const [dataDirectory, passwordFile, logFile] = ["data", "password", "log"].map((name) => path.join(directory, name));
  fs.writeFileSync(passwordFile, POSTGRES_PASSWORD);
  if (user.uid) for (const file of [directory, passwordFile]) fs.chownSync(file, user.uid, user.gid);
  const processOptions = { ...user, cwd: directory };
  const initOptions = ["--username=purser", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"];
  await promisify(execFile)(
    path.join(BIN_DIRECTORY, "initdb"),
    [...initOptions, `--pwfile=${passwordFile}`, dataDirectory],
    processOptions,
  );

  const port = await findFreePort();
  const url = `postgres://purser:${POSTGRES_PASSWORD}@127.0.0.1:${port}/postgres`;
  const defaults = { listen_addresses: "127.0.0.1", unix_socket_directories: "", fsync: "off", max_connections: 200 };
  const options = Object.entries({ ...defaults, port, ...settings }).map(([name, value]) => `--${name}=${value}`);
  let child;

  const isRunning = () => child.exitCode === null && child.signalCode === null;
  const requestImmediateShutdown = () => child.kill("SIGQUIT");
  const isReady = () => runPostgresSql(url, "SELECT 1").then(Boolean, () => false);

  const server = {
    url,
    port,
    logFile,
    getPid: (): number => child.pid,
    /** Starts the server after `crash`, on the same port and data. Resolves once it accepts connections. */
    async start() {
      const logDescriptor = fs.openSync(logFile, "a");
      child = spawn(path.join(BIN_DIRECTORY, "postgres"), ["-D", dataDirectory, ...options], {
        ...processOptions,
        stdio: ["ignore", logDescriptor, logDescriptor],
      });
      fs.closeSync(logDescriptor);
      process.once("exit", requestImmediateShutdown);
      while (!(await isReady())) {
        if (!isRunning()) throw new Error(`PostgreSQL exited during startup: ${fs.readFileSync(logFile, "utf8")}`);
        await sleep(20);
      }
    },
    /** Ends every server process without a checkpoint, so that `start` recovers from the write-ahead log. */
    async crash() {
      process.off("exit", requestImmediateShutdown);
      if (isRunning()) await (requestImmediateShutdown(), once(child, "exit"));
    },
    /** Stops the server, and deletes its data. */
    async remove() {
      await server.crash();
      fs.rmSync(directory, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}
