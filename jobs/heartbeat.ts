import type { Settings } from "../src/config/settings";
import type { Health } from "../src/lib/health";
import { sendHttpRequest } from "../src/lib/http-client";
import type { Job } from "./job";

export interface HeartbeatJobDependencies {
  health: Health;
  settings: Pick<Settings, "heartbeatUrl">;
}

/** Requests `heartbeatUrl` while health is `ok`. A missed request tells the monitor that Purser is down or degraded. */
export function createHeartbeatJob({ health, settings: { heartbeatUrl } }: HeartbeatJobDependencies): Job | undefined {
  if (heartbeatUrl === undefined) return undefined;
  return {
    name: "heartbeat",
    defaultSchedule: "* * * * *",
    runsAtStart: true,
    async run(signal) {
      if (health.status !== "ok") return;
      const { status } = await sendHttpRequest(heartbeatUrl, { signal });
      if (status >= 300) throw new Error(`heartbeatUrl responded with HTTP status ${status}.`);
    },
  };
}
