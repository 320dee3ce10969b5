import { expect, test } from "vitest";
import { MODEL_M } from "../../support/api";
import { startPurser } from "../../support/purser";

const buildPriceSetRequest = (fields) => ({ action: "price-set", door: "openai", points: [], ...fields });

test("model ids match exactly, ignoring case", async () => {
  const purser = await startPurser();
  expect((await purser.reserve({ modelId: "m-2" })).body.reason).toBe("unknown-price");
  expect((await purser.reserve({ modelId: "M" })).body).toMatchObject({ modelId: "m", reserveUsd: 0.01 });
});

test("unlisted models are booked at the door's wildcard price, as estimates", async () => {
  const purser = await startPurser({ points: [MODEL_M, { modelId: "*", inPerMtok: 20, outPerMtok: 100 }] });
  const reserveId = await purser.spendUsd(0.01, { modelId: "new" });
  expect(await purser.findCall(reserveId)).toMatchObject({ modelId: "new", costUsd: 0.1, estimated: true });
});

test.each([
  [{ inPerMtok: 1_000_000 }, "points.0.inPerMtok"],
  [{ inPerMtok: 0.000001 }, "points.0.inPerMtok"],
  [{ inPerMtok: 0 }, "points.0.inPerMtok"],
  [{ outPerMtok: 0.00001 }, "points.0.outPerMtok"],
  [{ cachedInPerMtok: 1e-7 }, "points.0.cachedInPerMtok"],
  [{ longContext: { aboveTokens: 10, inPerMtok: 2e-6, outPerMtok: 20 } }, "points.0.longContext.inPerMtok"],
  [{ perSearchUsd: 10 }, "points.0.perSearchUsd"],
])("a price point with %j is rejected as a unit mistake", async (rates, field) => {
  const purser = await startPurser();
  const { status, body } = await purser.renderPlan(buildPriceSetRequest({ points: [{ ...MODEL_M, ...rates }] }));
  expect({ status, field: body.field }).toEqual({ status: 422, field });
  expect(body.message).toContain("unit mistake");
});

test("asOf is rejected if it is in the future or in seconds", async () => {
  const purser = await startPurser();
  for (const asOf of [purser.clock.now() + 1, purser.clock.now() / 1000]) {
    expect((await purser.renderPlan(buildPriceSetRequest({ points: [{ ...MODEL_M, asOf }] }))).body.field).toBe(
      "points.0.asOf",
    );
  }
});

test("admission refuses an implausible rate that was stored without plan validation", async () => {
  const purser = await startPurser();
  const { store, prices } = purser.worker;
  await store.write((transaction) =>
    prices.approve(transaction, "openai", { ...MODEL_M, inPerMtok: 0.000001, asOf: purser.clock.now() }),
  );
  expect((await purser.reserve()).body.reason).toBe("implausible-price");
});

test("a model with a free price point has a hold of $0", async () => {
  const purser = await startPurser({ points: [{ modelId: "free-model", inPerMtok: 0, outPerMtok: 0, free: true }] });
  expect((await purser.reserve({ modelId: "free-model" })).body.reserveUsd).toBe(0);
});

test("a model without an output rate is admitted only with maxOutputTokens 0", async () => {
  const purser = await startPurser({ points: [{ modelId: "embed", inPerMtok: 0.02 }] });
  expect((await purser.reserve({ modelId: "embed", inputTokens: 1e6, maxOutputTokens: 0 })).body.reserveUsd).toBe(0.02);
  expect((await purser.reserve({ modelId: "embed" })).body.reason).toBe("implausible-price");
});

test("long-context rates apply to every token of a call above aboveTokens", async () => {
  const purser = await startPurser({
    points: [{ ...MODEL_M, longContext: { aboveTokens: 200_000, inPerMtok: 2, outPerMtok: 15 } }],
  });
  expect((await purser.reserve({ inputTokens: 200_000 })).body.reserveUsd).toBe(0.21);
  expect((await purser.reserve({ inputTokens: 300_000 })).body.reserveUsd).toBe(0.615);
});

test.each([
  [{ freshnessSlaDays: 45 }, 13.75],
  [{ conservativeMax: { inPerMtok: 5, outPerMtok: 30 } }, 35],
  [{ conservativeMax: { inPerMtok: 0.5, outPerMtok: 30 } }, 31],
])("with %j, a stale price is booked conservatively, as an estimate", async (policy, costUsd) => {
  const purser = await startPurser();
  await purser.apply(buildPriceSetRequest(policy));
  purser.clock.advance({ days: 45, seconds: 1 });

  const { reserveId, reserveUsd } = (await purser.reserve({ inputTokens: 1e6, maxOutputTokens: 1e6 })).body;
  await purser.settle({ reserveId, inputTokens: 1e6, outputTokens: 1e6 });

  expect(reserveUsd).toBe(costUsd);
  expect(await purser.findCall(reserveId)).toMatchObject({ costUsd, estimated: true });
});

test("a door that fails closed refuses stale prices until they are renewed", async () => {
  const purser = await startPurser();
  await purser.apply(buildPriceSetRequest({ staleMode: "fail-closed", freshnessSlaDays: 10 }));
  purser.clock.advance({ days: 11 });
  expect((await purser.reserve()).body.reason).toBe("stale-price-fail-closed");
  expect((await purser.get("/routing-spend/prices")).body.prices).toMatchObject([{ modelId: "m", stale: true }]);

  expect((await purser.apply({ action: "price-renew" })).renderedText).toContain(
    "Same rates, renewed as of 2024-07-12: m",
  );
  expect((await purser.reserve()).body.reserveUsd).toBe(0.01);
});

test("ageing prices raise one price-notice, then stale-price every 24 hours, and renewal resets that interval", async () => {
  const purser = await startPurser();
  const countAlertsAfter = async (duration) => {
    await purser.restart(() => purser.clock.advance(duration));
    await purser.runJob("stalePrice");
    await purser.runJob("stalePrice");
    return [purser.listAlerts("price-notice").length, purser.listAlerts("stale-price").length];
  };

  expect(await countAlertsAfter({ days: 37 })).toEqual([0, 0]);
  expect(await countAlertsAfter({ days: 2 })).toEqual([1, 0]);
  expect(await countAlertsAfter({ days: 2 })).toEqual([1, 0]);
  expect(await countAlertsAfter({ days: 5 })).toEqual([1, 1]);
  expect(await countAlertsAfter({ hours: 23 })).toEqual([1, 1]);
  expect(await countAlertsAfter({ hours: 1 })).toEqual([1, 2]);
  expect(purser.listAlerts("stale-price")[0].actions).toEqual([{ kind: "renew" }]);

  await purser.apply({ action: "price-renew" });
  await purser.runJob("stalePrice");
  await purser.apply(buildPriceSetRequest({ points: [{ ...MODEL_M, asOf: "2024-01-01" }] }));
  expect(await countAlertsAfter({ minutes: 1 })).toEqual([1, 3]);
});
