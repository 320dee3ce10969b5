import fc from "fast-check";
import { expect, test } from "vitest";
import { listCauses, listFindings } from "../../../src/reporting/insights/causes";
import { alignPeriod, listComparisonRanges } from "../../../src/reporting/insights/comparison-ranges";
import { compareAgents } from "../../../src/reporting/insights/comparisons";
import { buildFindingMessage } from "../../../src/reporting/insights/finding-messages";
import { MODELS } from "./support";

const START = Date.parse("2024-10-25T00:00:00Z");
const PERIOD_RANGE_INDEX = 15;
const DAY_MS = 86_400_000;

const tokenCountArbitrary = fc.oneof(fc.constant(0), fc.nat(200_000));
const callGroupArbitrary = fc.record({
  rangeIndex: fc.oneof(fc.constant(PERIOD_RANGE_INDEX), fc.nat(PERIOD_RANGE_INDEX)),
  agent: fc.constantFrom("scout", "writer"),
  modelKey: fc.constantFrom("m", "large", "unpriced"),
  kind: fc.constantFrom("ordinary", "ordinary", "estimated", "repeated", "unbilled"),
  calls: fc.integer({ min: 1, max: 5000 }),
  tokens: fc.tuple(tokenCountArbitrary, tokenCountArbitrary, tokenCountArbitrary, tokenCountArbitrary),
  callNanos: fc.nat(2_000_000_000),
});

function buildRows({ kind, calls, tokens, callNanos, ...key }) {
  const billedCalls = kind === "unbilled" ? 0 : calls;
  const [plainTokens, cachedInputTokens, cacheWriteTokens, outputTokens] = tokens.map((count) => count * billedCalls);
  const costNanos = BigInt(callNanos) * BigInt(billedCalls);
  const inputTokens = plainTokens + cachedInputTokens + cacheWriteTokens;
  const row = {
    ...key,
    door: "anthropic",
    calls,
    costNanos,
    inputTokens,
    cachedInputTokens,
    cacheWriteTokens,
    outputTokens,
  };
  const total = { ...row, kind: "all", estimatedNanos: kind === "estimated" ? costNanos : 0n };
  return kind === "repeated" || kind === "unbilled" ? [total, { ...row, kind, estimatedNanos: 0n }] : [total];
}

const findPrice = (_door, modelKey) => MODELS.find(({ modelId }) => modelId === modelKey);

test("an agent's findings add up exactly to its total minus its baseline, for any usage and period", () => {
  const property = fc.property(
    fc.array(callGroupArbitrary, { maxLength: 25 }),
    fc.nat(9 * DAY_MS),
    (groups, durationMs) => {
      const period = alignPeriod({ from: START, to: Infinity }, START + durationMs);
      const ranges = listComparisonRanges(period, "Europe/Berlin");
      for (const comparison of compareAgents(groups.flatMap(buildRows), ranges, findPrice)) {
        const findings = listFindings(comparison);
        const sumNanos = findings.reduce((sum, { extraNanos }) => sum + extraNanos, 0n);
        expect(sumNanos).toBe(comparison.totalNanos - comparison.baselineNanos);
        expect(new Set(findings.map(({ kind }) => kind)).size).toBe(findings.length);
        for (const finding of findings) expect(buildFindingMessage(comparison, finding)).not.toMatch(/NaN|∞|undefined/);

        // The largest finding absorbs rounding, which would hide an error in the causes from the check above.
        const causesNanos = listCauses(comparison.models).reduce((sum, { extraNanos }) => sum + extraNanos, 0);
        const toleranceNanos = 10 + 1e-9 * Number(comparison.totalNanos + comparison.baselineNanos);
        expect(Math.abs(causesNanos - Number(sumNanos))).toBeLessThan(toleranceNanos);
      }
    },
  );
  fc.assert(property, { numRuns: 1000 });
});
