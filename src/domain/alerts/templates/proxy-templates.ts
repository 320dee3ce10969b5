import type { AlertFields } from "../../../contracts/alerts";
import type { PROXY_ALERT_SCHEMAS } from "../../../contracts/alerts/proxy-alerts";
import { formatCount } from "../../../lib/text";
import type { AlertTemplates } from "./alert-template";
import { formatCall } from "./operator-terms";

function describeConsequence({ httpStatus, keyRejected, paused }: AlertFields<"door-failing">): string {
  if (paused)
    return "Those calls may have been billed, so calls to it are paused at no cost. Purser tries one at intervals.";
  if (keyRejected) return "The provider rejects its key. Correct the key in the worker's .env, then run: purser reload";
  if (httpStatus === 403) return "The provider denies access. Check the key and its permissions with: purser doctor";
  if (httpStatus === 402) return "The provider's account may be out of credit.";
  return "Its errors are passed on to the agents, and a chain goes on to its next door.";
}

export const PROXY_ALERT_TEMPLATES: AlertTemplates<typeof PROXY_ALERT_SCHEMAS> = {
  "usage-missing": (fields) => ({
    urgent: true,
    text:
      `⚠️ No usage reported: the reply to ${formatCall(fields)} counted no ${fields.missingCounts.join(" or ")} tokens.\n` +
      "Such calls are booked at an estimate from their size. Compare them with the provider's bill.",
    actions: [{ kind: "freeze", scope: `agent:${fields.agent}` }],
  }),
  "reply-truncated": (fields) => ({
    urgent: false,
    text:
      `✂️ Reply cut short: ${formatCall(fields)} reached the limit of ${formatCount(fields.outputLimit, "token")} that Purser set to fit the budget.\n` +
      "Its next call keeps its own limit if that fits. Raise the cap, or turn this off with: " +
      `purser agents update ${fields.agent} --keep-output-limit`,
  }),
  "door-failing": (fields) => ({
    urgent: true,
    text:
      `🚨 Door ${fields.door} failed ${fields.errorCount} calls in a row. ` +
      `It last ${fields.failure ?? `answered with status ${fields.httpStatus}`}.\n${describeConsequence(fields)}`,
  }),
  "door-recovered": ({ door }) => ({ urgent: false, text: `✅ Door ${door} is answering again.` }),
  "chain-fallback": ({ chain, firstDoor, agent, door, free, cause }) => ({
    urgent: false,
    text:
      cause === "failure"
        ? `↪️ Chain ${chain} failed over: ${firstDoor} is failing, so ${door} is serving its calls.`
        : `↪️ Chain ${chain} refused ${agent} at ${firstDoor}, so ${free ? "the free door " : ""}${door} is serving its calls.`,
  }),
  "chain-recovered": ({ chain, firstDoor, agent }) => ({
    urgent: false,
    text: `✅ Chain ${chain} is back on ${firstDoor}${agent === null ? "" : ` for ${agent}`}.`,
  }),
};
