import { expect, test } from "vitest";
import { MODEL_M } from "../support/api";
import { startProxy } from "./proxy-fixture";

async function callAtPrice(point) {
  const proxy = await startProxy({ points: [point] });
  return proxy.callAndSettle("chat", {});
}

test("an approved request fee is added to the hold and to the booking of a proxied call", async () => {
  const baseline = await callAtPrice(MODEL_M);
  expect(await callAtPrice({ ...MODEL_M, perRequestUsd: 0.01 })).toMatchObject({
    reserveUsd: expect.closeTo(baseline.reserveUsd + 0.01, 8),
    costUsd: expect.closeTo(baseline.costUsd + 0.01, 8),
    estimated: false,
  });
});
