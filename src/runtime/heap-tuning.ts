import v8 from "node:v8";

const LARGE_HEAP_BYTES = 120 * 1024 * 1024;
const SMALL_HEAP_GROWTH_PERCENT = 130;
const LARGE_HEAP_GROWTH_PERCENT = 30;
const CHECK_INTERVAL_MS = 200;

/** Loaded modules survive every scavenge, so V8 would grow its young generation by 15 MB that an idle worker keeps. */
export async function runWithSmallYoungGeneration<Result>(load: () => Promise<Result>): Promise<Result> {
  v8.setFlagsFromString("--semi-space-growth-factor=1");
  const result = await load();
  v8.setFlagsFromString("--semi-space-growth-factor=2");
  return result;
}

/**
 * By default the heap grows to four times its live size between full collections, which multiplies the proxy's memory
 * budget. A small heap needs room to grow, because V8 counts request buffers as growth.
 */
export function startHeapTuning(): void {
  // A call's objects outlive a scavenge while they wait for a commit, and V8 would take all later ones for long-lived.
  v8.setFlagsFromString("--no-allocation-site-pretenuring");
  let currentPercent: number | undefined;
  const updateGrowth = (): void => {
    const isLarge = v8.getHeapStatistics().used_heap_size > LARGE_HEAP_BYTES;
    const percent = isLarge ? LARGE_HEAP_GROWTH_PERCENT : SMALL_HEAP_GROWTH_PERCENT;
    if (percent !== currentPercent) v8.setFlagsFromString(`--heap-growing-percent=${(currentPercent = percent)}`);
  };
  updateGrowth();
  setInterval(updateGrowth, CHECK_INTERVAL_MS).unref();
}
