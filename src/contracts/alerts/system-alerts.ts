import { z } from "zod";
import { timestampSchema } from "../common";
import { workerProblemSchema } from "../workers";

export const SYSTEM_ALERT_SCHEMAS = {
  retire: z.object({ actor: z.string() }),
  "clock-jump": z.object({ expectedAt: timestampSchema, systemTime: timestampSchema, timezone: z.string() }),
  test: z.object({}),
  "storage-failed": z.object({ problem: z.string(), homeDirectory: z.string() }),
  "disk-low": z.object({ freeMb: z.number(), totalMb: z.number(), homeDirectory: z.string() }),
  "storage-recovered": z.object({}),
  "database-unreachable": z.object({ hostName: z.string(), problem: z.string() }),
  "worker-vanished": z.object({
    worker: z.string(),
    heartbeatAt: timestampSchema,
    timezone: z.string(),
    openCallCount: z.number().int(),
    remainingWorkerCount: z.number().int(),
  }),
  "workers-differ": z.object({ problems: z.array(workerProblemSchema) }),
  "channel-failed": z.object({ channel: z.string(), error: z.string() }),
  "alerts-dropped": z.object({ maxQueuedAlerts: z.number().int() }),
  "job-failed": z.object({ job: z.string(), failureCount: z.number().int(), error: z.string() }),
  "job-recovered": z.object({ job: z.string() }),
};
