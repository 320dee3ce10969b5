import type { AlertFields } from "../../../contracts/alerts";
import type { BILLING_ALERT_SCHEMAS } from "../../../contracts/alerts/billing-alerts";
import type { PlanInput, PlanStepInput } from "../../../contracts/plans";
import { formatMediaFees, getMainOutputRate } from "../../../contracts/price-summary";
import { formatExactUsd, formatNanos, formatUsd, toNanos } from "../../../lib/money";
import { formatBulletList, formatCount, quoteInline, sanitizeLine } from "../../../lib/text";
import { formatDate } from "../../../lib/time-zone";
import type { AlertTemplates } from "./alert-template";

const MAX_LISTED_MODELS = 8;
const MAX_LISTED_AMOUNTS = 7;
const MAX_MODEL_ID_LENGTH = 60;

const combinePlanSteps = (steps: PlanStepInput[]): PlanInput =>
  steps.length === 1 ? steps[0]! : { action: "batch", steps };

const formatUsdSum = (amountsUsd: number[]): string =>
  formatNanos(amountsUsd.reduce((sum, usd) => sum + toNanos(usd), 0n));

/** Returns the plan request that books each call at the cost that its provider reported. */
export function buildCorrectionPlan({ providerName, corrections }: AlertFields<"correction-offer">): PlanInput {
  const reason = `${providerName}'s record of this call`;
  return combinePlanSteps(
    corrections.map(({ reserveId, agent, trueUsd }) => ({
      action: "correct",
      reserveId,
      agent,
      costUsd: trueUsd,
      reason,
    })),
  );
}

function buildPromotionPlan({ models }: AlertFields<"price-drift">): PlanInput {
  return combinePlanSteps(
    [...new Set(models.map(({ door }) => door))].map((door) => ({
      action: "price-promote",
      door,
      modelIds: models.filter((model) => model.door === door).map(({ modelId }) => modelId),
    })),
  );
}

export const BILLING_ALERT_TEMPLATES: AlertTemplates<typeof BILLING_ALERT_SCHEMAS> = {
  "price-offer": ({ door, modelId, point, baseModelId, timezone }) => {
    const [inputRate, outputRate] = [point.inPerMtok, getMainOutputRate(point)].map(formatExactUsd);
    const fees = point.inPerMtok === 0 ? formatMediaFees(point) : undefined;
    const rates = fees ?? `${inputRate} in and ${outputRate} out per million tokens`;
    const subject =
      baseModelId === undefined
        ? `${quoteInline(modelId)} on ${door} is listed`
        : `${quoteInline(modelId)} on ${door} is in no price list, and may cost more or less than ${quoteInline(baseModelId)}. That model is listed`;
    const request: PlanInput =
      baseModelId === undefined
        ? { action: "price-promote", door, modelIds: [modelId] }
        : { action: "price-set", door, points: [point] };
    return {
      urgent: false,
      text:
        `💡 ${subject} at ${rates}, as of ${formatDate(point.asOf, timezone)}.\n` +
        `Its calls through ${door} are refused until you approve a price.`,
      actions: [{ kind: "plan", label: fees ? "Approve" : `Approve at ${inputRate} / ${outputRate}`, request }],
    };
  },

  "price-drift": ({ models }) => {
    const usedCount = models.filter(({ calls }) => calls > 0).length;
    const lines = [
      `💱 Listed prices differ from the approved ones for ${formatCount(models.length, "model")}, ${usedCount || "none"} of them in use.`,
      ...formatBulletList(
        models,
        MAX_LISTED_MODELS,
        ({ door, modelId, changes, calls }) =>
          `${sanitizeLine(modelId, MAX_MODEL_ID_LENGTH)} on ${door}${calls > 0 ? " (in use)" : ""}: ${sanitizeLine(changes.join(", "), 200)}`,
      ),
      "Rates are per million tokens. Calls are booked at the approved prices until you approve these.",
    ];
    return {
      urgent: false,
      text: lines.join("\n"),
      actions: [{ kind: "plan", label: "Approve", request: buildPromotionPlan({ models }) }],
    };
  },

  "over-billed": ({ providerName, accountScope, doors, days }) => {
    const excess = formatUsdSum(days.map(({ billedUsd, bookedUsd }) => billedUsd - bookedUsd));
    const lines = [
      `🧾 ${providerName} billed ${excess} more than Purser booked on ${doors.join(" and ")}.`,
      ...formatBulletList(
        days.toReversed(),
        MAX_LISTED_AMOUNTS,
        ({ day, billedUsd, bookedUsd, isFirstDay }) =>
          `${day} (UTC): billed ${formatUsd(billedUsd)}, booked ${formatUsd(bookedUsd)}` +
          (isFirstDay ? ". This first day may include spend from before Purser." : ""),
      ),
      `Either an approved price is too low, or ${accountScope === "api-key" ? "the key" : "a key of this organisation"} is used outside Purser.`,
      "Caps do not count the difference. Check /prices, and replace the key if you do not know who else has it.",
    ];
    return { urgent: false, text: lines.join("\n") };
  },

  "correction-offer": (fields) => {
    const { providerName, corrections } = fields;
    const billedTotal = formatUsdSum(corrections.map(({ trueUsd }) => trueUsd));
    const bookedTotal = formatUsdSum(corrections.map(({ bookedUsd }) => bookedUsd));
    const callCount = formatCount(corrections.length, "call");
    const lines = [
      `🧾 ${providerName} billed ${billedTotal} for ${callCount} that Purser booked at ${bookedTotal}.`,
      ...formatBulletList(
        corrections,
        MAX_LISTED_AMOUNTS,
        ({ agent, modelId, bookedUsd, trueUsd }) =>
          `${agent} on ${quoteInline(modelId, MAX_MODEL_ID_LENGTH)}: ${formatUsd(bookedUsd)} → ${formatUsd(trueUsd)}`,
      ),
      "Caps count what was booked until you correct them.",
    ];
    return {
      urgent: false,
      text: lines.join("\n"),
      actions: [{ kind: "plan", label: `Correct ${callCount}`, request: buildCorrectionPlan(fields) }],
    };
  },
};
