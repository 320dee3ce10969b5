/** Repeats each step name as often as its weight, so that a uniform choice follows the weights. */
export const expandWeights = (weights: Record<string, number>): string[] =>
  Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));

/** Adds the seed and the last steps to the message of `error`. */
export function createStepError(seed: number, executedSteps: string[], error) {
  const comparison =
    error.code === "ERR_ASSERTION"
      ? `: got ${JSON.stringify(String(error.actual))}, expected ${JSON.stringify(String(error.expected))}`
      : "";
  const location = `Seed ${seed}, step ${executedSteps.length} (${executedSteps.slice(-6).join(", ")})`;
  return new Error(`${location}: ${error.message}${comparison}`, { cause: error });
}
