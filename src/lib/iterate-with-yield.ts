import { setImmediate } from "node:timers/promises";

const TIME_SLICE_MS = 5;

/** Yields to the event loop every `TIME_SLICE_MS`, so that a long iteration does not delay admission. */
export async function* iterateWithYield<Item>(items: Iterable<Item>): AsyncGenerator<Item> {
  let sliceEndsAt = performance.now() + TIME_SLICE_MS;
  for (const item of items) {
    yield item;
    if (performance.now() < sliceEndsAt) continue;
    await setImmediate();
    sliceEndsAt = performance.now() + TIME_SLICE_MS;
  }
}
