import type { AlertFields } from "../../../contracts/alerts";
import type { CapFields, PriceAgeFields, SPEND_ALERT_SCHEMAS } from "../../../contracts/alerts/spend-alerts";
import { formatUsd } from "../../../lib/money";
import { formatInline, formatInlineList, quoteInline } from "../../../lib/text";
import { formatDate } from "../../../lib/time-zone";
import type { AlertContent, AlertTemplates } from "./alert-template";
import { formatActorPhrase, formatCall, formatCapName, formatCapReset, formatScope } from "./operator-terms";

const MAX_MODELS_SHOWN = 5;

function formatCap({ capUsd, scope, window }: CapFields): string {
  return `${formatUsd(capUsd)} ${formatCapName(scope, window)}`;
}

function formatStalePriceEffect({ staleMode, hasConservativeMax }: PriceAgeFields): string {
  if (staleMode === "fail-closed") return "are refused";
  return hasConservativeMax
    ? "are booked at the door's conservative rates, as estimates"
    : "are booked at 1.25 times the price, as estimates";
}

function renderCapThreshold(headline: string, fields: AlertFields<"cap-50">): AlertContent {
  const { cap, agent, modelId, suggestedTopUpUsd, timezone } = fields;
  return {
    urgent: false,
    text:
      `${headline}: ${formatUsd(cap.bookedUsd)} of the ${formatCap(cap)} is spent, most recently by ${agent} on ${quoteInline(modelId)}.\n` +
      `${formatUsd(cap.remainingUsd)} is left, and it ${formatCapReset(cap.resetsAt, timezone)}. At the cap, calls are refused.`,
    actions: [
      { kind: "top-up", scope: cap.scope, amountUsd: suggestedTopUpUsd },
      { kind: "freeze", scope: cap.scope },
    ],
  };
}

function renderCapRefusal(fields: AlertFields<"cap-refused">): AlertContent {
  const { message, caps, scopes, suggestedTopUpUsd, windowsAheadOfClock, timezone } = fields;
  // `message` describes the first cap.
  const lines = [`⛔ Cap reached: ${formatCall(fields)} was refused.`, formatInline(message)];
  for (const cap of caps.slice(1))
    lines.push(`It would also exceed the ${formatCap(cap)}, which ${formatCapReset(cap.resetsAt, timezone)}.`);
  if (windowsAheadOfClock)
    lines.push(
      `This machine's clock was set back, which delays every reset. If the clock is correct, run: purser timezone ${timezone}`,
    );
  lines.push("Such calls are refused until enough budget is available. A top-up adds it now.");
  return {
    urgent: true,
    text: lines.join("\n"),
    actions: [
      { kind: "top-up", scope: scopes.length === 1 ? scopes[0] : undefined, amountUsd: suggestedTopUpUsd },
      { kind: "freeze", scope: scopes[0]! },
    ],
  };
}

function renderRefusal(fields: AlertFields<"refused-not-live">): AlertContent {
  return {
    urgent: false,
    text: `⚠️ Refused (${fields.reason}): ${formatCall(fields)}.\n${formatInline(fields.message)}`,
  };
}

export const SPEND_ALERT_TEMPLATES: AlertTemplates<typeof SPEND_ALERT_SCHEMAS> = {
  "cap-50": (fields) => renderCapThreshold("🟡 50% reached", fields),
  "cap-80": (fields) => renderCapThreshold("🟠 80% reached", fields),
  "cap-passed": (fields) => ({
    ...renderCapThreshold("🚨 Cap passed, by a call that was billed above its hold", fields),
    urgent: true,
  }),
  "cap-refused": renderCapRefusal,
  "refused-not-live": renderRefusal,
  "refused-no-cap-slice": renderRefusal,
  "refused-unbounded-reservation": renderRefusal,
  "refused-unknown-price": (fields) => ({
    urgent: false,
    text:
      `${renderRefusal(fields).text}\n` +
      `Approve one with /prices set ${fields.door} ${/^[!-~]+$/.test(fields.modelId) ? fields.modelId : "MODEL"} IN OUT, in dollars per million tokens. A third number is the rate for cached input.`,
  }),
  "refused-implausible-price": renderRefusal,
  "refused-stale-price-fail-closed": (fields) => ({ ...renderRefusal(fields), actions: [{ kind: "renew" }] }),
  "refused-model-not-allowed": renderRefusal,
  "refused-invalid-cap": renderRefusal,
  "refused-flow-not-active": renderRefusal,
  overrun: (fields) => ({
    urgent: true,
    text:
      `⚠️ Billed above its hold: ${formatCall(fields)} held ${formatUsd(fields.holdUsd)} ` +
      `and cost ${formatUsd(fields.costUsd)} (${quoteInline(fields.reserveId)}).\n` +
      "The full cost is booked. Later calls of this kind are held for more, and go one at a time until one fits its hold.",
    actions: [{ kind: "freeze", scope: `agent:${fields.agent}` }],
  }),
  "unpriced-usage": (fields) => ({
    urgent: true,
    text:
      `⚠️ Missing rate: ${formatCall(fields)} was billed for ${formatInline(fields.unpricedUsage)}, which its price lacks.\n` +
      "Such calls are booked at the highest plausible rate until you add that rate. See: purser prices set --help",
    actions: [{ kind: "freeze", scope: `agent:${fields.agent}` }],
  }),
  runaway: ({ agent, door, modelId, spentUsd, thresholdUsd, intervalMinutes, frozen }) => ({
    urgent: true,
    text:
      `🔥 Runaway: ${agent} spent ${formatUsd(spentUsd)} in ${intervalMinutes} minutes, most recently on ${quoteInline(modelId)} (${door}). ` +
      `The alert threshold is ${formatUsd(thresholdUsd)}.\n` +
      (frozen
        ? "It is now frozen. Other agents are not affected."
        : "It keeps spending until it reaches a cap, or you freeze it."),
    actions: frozen ? undefined : [{ kind: "freeze", scope: `agent:${agent}` }],
  }),
  freeze: ({ scope, actor, reason }) => ({
    urgent: true,
    text:
      `🧊 ${scope === "all" ? "All spending" : `Spending of ${formatScope(scope)}`} was frozen ${formatActorPhrase(actor)}` +
      `${reason === null ? "" : ` (${quoteInline(reason)})`}.\n` +
      "New paid calls are refused, and calls in progress finish. Unfreezing requires the PIN.",
  }),
  "price-notice": (fields) => ({
    urgent: false,
    text:
      `🕰 Prices on ${fields.door} need renewing by ${formatDate(fields.freshUntil, fields.timezone)}: ` +
      `${formatInlineList(fields.modelIds, MAX_MODELS_SHOWN)}.\n` +
      `After that, their calls ${formatStalePriceEffect(fields)}.`,
    actions: [{ kind: "renew" }],
  }),
  "stale-price": (fields) => ({
    urgent: false,
    text:
      `🕰 Stale prices on ${fields.door}: ${formatInlineList(fields.modelIds, MAX_MODELS_SHOWN)}, ` +
      `the oldest from ${formatDate(fields.oldestAsOf, fields.timezone)}.\n` +
      `Until you renew them, their calls ${formatStalePriceEffect(fields)}.`,
    actions: [{ kind: "renew" }],
  }),
};
