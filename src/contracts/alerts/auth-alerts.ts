import { z } from "zod";

/** Who made the change, as the caps log names them: `cli`, `http`, `admin` or `telegram:ID`. */
const actor = z.string();

export const AUTH_ALERT_SCHEMAS = {
  "pin-change": z.object({ actor }),
  "pin-reset": z.object({ actor }),
  "pin-locked": z.object({ actor, failureCount: z.number().int(), lockoutMs: z.number().int() }),
  "agent-revoke": z.object({ actor, agent: z.string() }),
  "revoked-token-used": z.object({ agent: z.string(), wasRotated: z.boolean() }),
  "plan-committed": z.object({
    actor,
    action: z.enum([
      "caps-adjust",
      "top-up",
      "unfreeze",
      "go-live",
      "price-set",
      "price-promote",
      "price-renew",
      "correct",
      "agent-add",
      "agent-update",
      "agent-rotate",
      "timezone",
      "batch",
    ]),
    /** The text that the operator approved. If `isTruncated`, the caps log has all of it. */
    planText: z.string(),
    isTruncated: z.boolean(),
  }),
};
