/** `--peers` also runs other products, and `--full` uses the largest sizes and longest runs. */
export const hasFlag = (name: "peers" | "postgres" | "full" | "tags") => process.argv.includes(`--${name}`);

export function getPercentile(values: number[], quantile: number) {
  const sorted = [...values].sort((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * quantile))];
}

export const getMedian = (values: number[]) => getPercentile(values, 0.5);

export const formatNumber = (value: number) =>
  Number(value.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 6 });

/** Prints one result line. A missed target does not fail the run, because timings vary with machine load. */
export function printResult(title: string, result: string, target?: { text: string; isMet: boolean }) {
  console.log(`${title.padEnd(62)} ${result}${target ? `  [${target.isMet ? "met" : "MISSED"}: ${target.text}]` : ""}`);
}

export async function measureMs(operation: () => unknown) {
  const startedAt = performance.now();
  await operation();
  return performance.now() - startedAt;
}

export async function measureMedianMs(runCount: number, operation: () => unknown) {
  const durationsMs = [];
  for (let run = 0; run < runCount; run++) durationsMs.push(await measureMs(operation));
  return getMedian(durationsMs);
}

/** Completions of `operation` per second, summed over `concurrency` concurrent loops. */
export async function measureRate(concurrency: number, durationMs: number, operation: (loopIndex: number) => unknown) {
  let completedCount = 0;
  const endAt = performance.now() + durationMs;
  const runLoop = async (_, loopIndex) => {
    for (; performance.now() < endAt; completedCount++) await operation(loopIndex);
  };
  const elapsedMs = await measureMs(() => Promise.all(Array.from({ length: concurrency }, runLoop)));
  return (completedCount * 1000) / elapsedMs;
}

/** The median result of each variant. Variants are interleaved, so that machine noise affects them equally. */
export async function measureInterleaved<Name extends string>(
  roundCount: number,
  variants: Record<Name, () => Promise<number>>,
) {
  const names = Object.keys(variants) as Name[];
  const results = names.map((): number[] => []);
  for (let roundIndex = 0; roundIndex < roundCount; roundIndex++) {
    for (const [index, name] of names.entries()) results[index].push(await variants[name]());
  }
  return Object.fromEntries(names.map((name, index) => [name, getMedian(results[index])])) as Record<Name, number>;
}

/** The longest interval for which the event loop was blocked while `operation` ran. */
export async function measureLongestStallMs(operation: () => unknown) {
  let longestMs = 0;
  let lastTickAt = performance.now();
  const recordTick = () => {
    longestMs = Math.max(longestMs, performance.now() - lastTickAt);
    lastTickAt = performance.now();
  };
  const timer = setInterval(recordTick, 1);
  await operation();
  clearInterval(timer);
  recordTick();
  return longestMs;
}
