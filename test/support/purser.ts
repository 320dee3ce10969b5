import { scryptSync } from "node:crypto";
import { writeStoredValue } from "../../src/db/stored-value";
import type { RenderedAlert } from "../../src/domain/alerts/alert";
import { startWorker } from "../../src/runtime/worker";
import { assertAlertMatchesSchema } from "./alert-schemas";
import { ADMIN_TOKEN, buildGoLivePlan, createApiClient, PIN } from "./api";
import { createFakeClock, subscribeToNoTicks } from "./clock";
import { buildPeerEnv, getDatabaseEnv } from "./database";
import { createTempDirectory, registerCleanup } from "./helpers";
import { writeSettings } from "./settings";

/** A hash of `PIN` with scrypt's lowest cost, which saves 100 ms in each commit. */
const FAST_PIN_HASH = { salt: "salt", cost: 2, hash: scryptSync(PIN, "salt", 32, { cost: 2 }).toString("base64") };

/**
 * Starts an in-process worker with a temporary home and a fake clock, and stops it when the test ends. Unless `bare`
 * is true, it sets the PIN and commits `buildGoLivePlan(planOptions)`.
 */
export async function startPurser({
  clock = createFakeClock(),
  subscribeToTicks = subscribeToNoTicks,
  settings = {},
  env = {},
  home = createTempDirectory(),
  bare = false,
  ...planOptions
} = {}) {
  const logLines: string[] = [];
  const alerts: RenderedAlert[] = [];
  const fatalErrors: Error[] = [];
  const workerEnv = {
    PURSER_HOME: home,
    PURSER_PORT: "0",
    PURSER_TOKEN: ADMIN_TOKEN,
    PURSER_MACHINE_ID: "test-machine",
    ...(await getDatabaseEnv(home, env)),
    ...env,
  };

  const startInstance = () =>
    startWorker({
      env: workerEnv,
      clock,
      subscribeToTicks,
      output: { write: (line) => logLines.push(line) },
      onFatal: (error) => fatalErrors.push(error),
      onAlert: (alert) => alerts.push(alert),
    });

  // Validates every alert that the worker raises. Text that a test queues directly has no fields.
  // It is registered first, so it runs after the worker has stopped.
  registerCleanup(() => alerts.filter(({ fields }) => fields).forEach(assertAlertMatchesSchema));
  writeSettings(home, settings);
  const purser = {
    ...createApiClient(() => purser.worker.url),
    home,
    clock,
    env: workerEnv,
    logLines,
    fatalErrors,
    /** Every alert that has been raised, across restarts. */
    alerts,
    listAlerts: (kind) => alerts.filter((alert) => alert.kind === kind),
    worker: await startInstance(),
    /** `whileStopped` runs between the stop and the start. */
    async restart(whileStopped?: () => unknown) {
      await purser.worker.stop();
      await whileStopped?.();
      purser.worker = await startInstance();
    },
    /** Starts another worker on the same PostgreSQL database, with its own home and port. It shares the clock. */
    startPeer: (options: { env?: object; settings?: object; clock?: typeof clock } = {}) =>
      startPurser({ clock, settings, ...options, bare: true, env: buildPeerEnv(workerEnv, options.env) }),
    runJob: (name) => purser.worker.scheduler.runNow(name),
    runDueJobs: () => purser.worker.scheduler.runDueJobs(),
  };
  registerCleanup(() => purser.worker.stop());

  if (!bare) {
    // The jobs of a start, such as the first refresh of a feed, would otherwise race with the plan.
    await purser.runDueJobs();
    await purser.worker.pin.set(PIN, undefined, "cli");
    await purser.worker.store.write((transaction) => writeStoredValue(transaction, "pin", FAST_PIN_HASH));
    await purser.apply(buildGoLivePlan(planOptions));
  }
  return purser;
}
