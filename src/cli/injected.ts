// The types of the functions that main.ts injects, so that commands do not import runtime/.
import type { Settings } from "../config/settings";
import type { SystemClock } from "../lib/clock";

/** Runs `operation` on domain objects over a direct database connection, whether or not a worker is running. */
export type WithDatabase<Dependencies> = <Result>(
  operation: (dependencies: Dependencies) => Result | Promise<Result>,
) => Promise<Result>;

export interface EmbeddedWorker {
  readonly url: string | undefined;
  settings: Pick<Settings, "adminToken">;
  stop(): Promise<void>;
}

/** Starts a worker in this process, with its log discarded. */
export type StartEmbeddedWorker<Dependencies = unknown> = (
  env: NodeJS.ProcessEnv,
  clock?: SystemClock,
) => Promise<EmbeddedWorker & Dependencies>;
