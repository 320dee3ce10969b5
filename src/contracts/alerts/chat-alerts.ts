import { z } from "zod";

export const CHAT_ALERT_SCHEMAS = {
  "polling-failed": z.object({ reason: z.enum(["invalid-token", "conflict"]) }),
  "polling-recovered": z.object({}),
};

export type PollingFailureReason = z.infer<(typeof CHAT_ALERT_SCHEMAS)["polling-failed"]>["reason"];
