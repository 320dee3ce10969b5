import type { Command } from "commander";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { getKeyVariableName } from "../../config/environment";
import { resolveHome } from "../../config/home";
import { updateSettingsFile } from "../../config/settings-file";
import { type DashboardDemoDependencies, runDashboardDemo } from "../demo/dashboard/dashboard-demo";
import { createDemoClock } from "../demo/dashboard/demo-clock";
import { HISTORY_MS } from "../demo/dashboard/history";
import { DOOR_NAMES } from "../demo/dashboard/workload";
import { startFakeProvider } from "../demo/fake-provider";
import { runScenario, type ScenarioDependencies } from "../demo/scenario";
import type { StartEmbeddedWorker } from "../injected";

interface DemoDependencies {
  startEmbeddedWorker: StartEmbeddedWorker<ScenarioDependencies & DashboardDemoDependencies>;
}

/** Runs a worker on a temporary home. It reads none of the operator's settings, and connects only to loopback. */
async function runDemo({ startEmbeddedWorker }: DemoDependencies, showsDashboard = false): Promise<void> {
  const homeDirectory = fs.mkdtempSync(path.join(os.tmpdir(), "purser-demo-"));
  process.on("exit", () => fs.rmSync(homeDirectory, { recursive: true, force: true }));
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
    process.on(signal, () => process.exit(128 + os.constants.signals[signal]));
  const keys = Object.fromEntries(DOOR_NAMES.map((door) => [getKeyVariableName(door), "not-a-real-key"]));
  const env = { PURSER_HOME: homeDirectory, PURSER_PORT: "0", ...keys };

  const provider = await startFakeProvider();
  const doors = Object.fromEntries(DOOR_NAMES.map((door) => [door, { baseUrl: provider.url }]));
  updateSettingsFile(resolveHome(env).settingsFile, "doors", doors);
  const clock = showsDashboard ? createDemoClock(Date.now() - HISTORY_MS) : undefined;
  const worker = await startEmbeddedWorker(env, clock);
  try {
    await (clock ? runDashboardDemo(worker, clock) : runScenario(worker, provider));
  } finally {
    await worker.stop();
    provider.close();
  }
}

export function defineCommand(command: Command, dependencies: DemoDependencies): void {
  command
    .option("--dashboard", "open the dashboard on a month of generated traffic")
    .action((options: { dashboard?: boolean }) => runDemo(dependencies, options.dashboard));
}
