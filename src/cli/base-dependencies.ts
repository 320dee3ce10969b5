import { listSecrets, type Settings } from "../config/settings";
import { type Clock, systemClock } from "../lib/clock";
import { createLogger, type Logger } from "../lib/logger";
import { loadSettings } from "../operations/settings";

/** The settings, clock and logger of a command that accesses the database without a worker. */
export function loadBaseDependencies(): { settings: Settings; clock: Clock; log: Logger } {
  const settings = loadSettings(process.env);
  return { settings, clock: systemClock, log: createLogger(process.stderr, listSecrets(settings)) };
}
