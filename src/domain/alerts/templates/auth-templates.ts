import type { AlertFields } from "../../../contracts/alerts";
import type { AUTH_ALERT_SCHEMAS } from "../../../contracts/alerts/auth-alerts";
import { MINUTE_MS } from "../../../lib/clock";
import type { AlertTemplates } from "./alert-template";
import { formatActorPhrase } from "./operator-terms";

const PLAN_HEADLINES: Record<AlertFields<"plan-committed">["action"], string> = {
  "caps-adjust": "Cap changed",
  "top-up": "Cap topped up",
  unfreeze: "Freeze lifted",
  "go-live": "Door changed",
  "price-set": "Prices changed",
  "price-promote": "Prices approved",
  "price-renew": "Prices renewed",
  correct: "Call cost corrected",
  "agent-add": "Agent added",
  "agent-update": "Agent changed",
  "agent-rotate": "Token rotated",
  timezone: "Time zone changed",
  batch: "Changes applied",
};

export const AUTH_ALERT_TEMPLATES: AlertTemplates<typeof AUTH_ALERT_SCHEMAS> = {
  "pin-change": ({ actor }) => ({ urgent: true, text: `🔐 PIN changed ${formatActorPhrase(actor)}.` }),
  "pin-reset": ({ actor }) => ({
    urgent: true,
    text: `🔐 PIN replaced ${formatActorPhrase(actor)}, without the old PIN. If that was not you, someone has write access to Purser's home directory.`,
  }),
  "pin-locked": ({ actor, failureCount, lockoutMs }) => ({
    urgent: true,
    text: `🔐 ${failureCount} wrong PINs in a row, entered ${formatActorPhrase(actor)}. PIN entry from that source is locked for ${lockoutMs / MINUTE_MS} min. Nothing was changed.`,
  }),
  "agent-revoke": ({ actor, agent }) => ({
    urgent: false,
    text: `🔑 Token of ${agent} revoked ${formatActorPhrase(actor)}.`,
  }),
  "revoked-token-used": ({ agent, wasRotated }) => ({
    urgent: false,
    text:
      `🔑 A ${wasRotated ? "replaced" : "revoked"} token of ${agent} is still in use. Its requests are rejected, and cost nothing.\n` +
      `If the program is yours, stop it or give it ${wasRotated ? "the new" : "a valid"} token. Otherwise, the token has leaked.`,
  }),
  "plan-committed": ({ actor, action, planText, isTruncated }) => ({
    urgent: false,
    text: `✅ ${PLAN_HEADLINES[action]} ${formatActorPhrase(actor)}, with the PIN.\n${planText}${isTruncated ? "\n(The caps log has the full text.)" : ""}`,
  }),
};
