import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

// The PID namespace ends any background process that a client leaves running. The shell stays its PID 1,
// because that process ignores Ctrl-C.
const UNSHARE_ARGS = [
  ...["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"],
  ...["sh", "-c", 'ip link set lo up && "$@"; exit', "sh"],
];

/** Installs the clients, and runs their tests in a network namespace. Returns the exit code. */
function runClientTests(vitestArgs: string[]) {
  const probe = spawnSync("unshare", [...UNSHARE_ARGS, "true"], { encoding: "utf8" });
  if (probe.status !== 0) {
    console.warn(
      "SKIPPED: no client was run, because a loopback-only network namespace could not be created. " +
        `It requires Linux, user namespaces, unshare and ip: ${probe.error?.message ?? probe.stderr.trim()}`,
    );
    return 0;
  }

  const installDirectory = fs.mkdtempSync(path.join(os.tmpdir(), "purser-clients-"));
  // Ctrl-C also reaches the child process. This process outlives it to delete `installDirectory`.
  process.on("SIGINT", () => (process.exitCode = 130));
  try {
    fs.cpSync(path.join(__dirname, "packages"), installDirectory, { recursive: true });
    // An install script would run client code outside the namespace.
    execFileSync("npm", ["ci", "--ignore-scripts", "--before=null"], { cwd: installDirectory, stdio: "inherit" });
    const vitestCommand = ["vitest", "run", "--config", path.join(__dirname, "vitest.config.mjs"), ...vitestArgs];
    const env = { ...process.env, CLIENTS_DIRECTORY: installDirectory };
    return spawnSync("unshare", [...UNSHARE_ARGS, ...vitestCommand], { env, stdio: "inherit" }).status ?? 1;
  } finally {
    fs.rmSync(installDirectory, { recursive: true });
  }
}

process.exitCode = runClientTests(process.argv.slice(2));
