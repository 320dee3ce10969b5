import type { INSIGHT_ALERT_SCHEMAS } from "../../../contracts/alerts/insight-alerts";
import { formatUsd } from "../../../lib/money";
import { quoteInline } from "../../../lib/text";
import type { AlertTemplates } from "./alert-template";
import { formatCall } from "./operator-terms";

export const CACHE_MISS_ADVICE =
  "Check what changes near the start of its prompt, such as a timestamp or the order of its tools.";
export const LOOP_ADVICE = "Check why the program does not accept the reply, and limit its retries.";

export const INSIGHT_ALERT_TEMPLATES: AlertTemplates<typeof INSIGHT_ALERT_SCHEMAS> = {
  "cache-miss": ({ agent, door, modelId, missCount, usualCachedPercent, usualCallCostUsd, callCostUsd }) => ({
    urgent: true,
    text:
      `💸 Prompt cache stopped hitting: ${missCount} calls in a row by ${agent} to ${quoteInline(modelId)} on ${door} missed it. ` +
      `They cost ${formatUsd(callCostUsd)} each, against ${formatUsd(usualCallCostUsd)} when ${usualCachedPercent}% of the input was cached.\n` +
      CACHE_MISS_ADVICE,
    actions: [{ kind: "freeze", scope: `agent:${agent}` }],
  }),
  "repeated-request": (fields) => ({
    urgent: true,
    text:
      `🔁 Request loop: ${formatCall(fields)} has been repeated ${fields.repeatCount} times with the same request, ` +
      `at ${formatUsd(fields.callCostUsd)} each.\n${LOOP_ADVICE}`,
    actions: [{ kind: "freeze", scope: `agent:${fields.agent}` }],
  }),
};
