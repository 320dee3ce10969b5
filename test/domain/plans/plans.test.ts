import { inspect } from "node:util";
import { expect, test } from "vitest";
import { MODEL_M } from "../../support/api";
import { startPurser } from "../../support/purser";

const buildDailyCapStep = (dailyCapUsd, scope = "all") => ({ action: "caps-adjust", scope, dailyCapUsd });
const getDailyCapUsd = async (purser, scope = "all") => (await purser.getBudget(scope)).windows.daily.capUsd;

test("a plan renders the old and new value of each field, and applies them only on commit", async () => {
  const purser = await startPurser({ dailyCapUsd: 5 });
  const plan = (await purser.renderPlan({ ...buildDailyCapStep(null), monthlyCapUsd: 2.505 })).body;

  expect(plan.renderedText).toBe("Overall caps\n  daily cap: $5.00 → none\n  monthly cap: none → $2.505");
  expect(await getDailyCapUsd(purser)).toBe(5);

  await purser.restart();
  expect((await purser.commit(plan)).status).toBe(200);
  expect((await purser.getBudget()).windows).toMatchObject({ daily: { capUsd: null }, monthly: { capUsd: 2.505 } });
  expect((await purser.get("/routing-spend/caps/log")).body.entries[0]).toMatchObject({
    actor: "http",
    action: "caps-adjust",
    text: plan.renderedText,
  });
  expect(purser.alerts.at(-1).text).toContain(plan.renderedText);
});

test("a plan commits once, even with concurrent commits", async () => {
  const purser = await startPurser();
  const plan = (await purser.renderPlan(buildDailyCapStep(7))).body;
  const responses = await Promise.all([purser.commit(plan), purser.commit(plan), purser.commit(plan)]);
  expect(responses.map(({ status }) => status).sort()).toEqual([200, 409, 409]);
});

test("a commit with the wrong nonce is rejected", async () => {
  const purser = await startPurser();
  const plan = (await purser.renderPlan(buildDailyCapStep(7))).body;

  expect((await purser.commit({ ...plan, nonce: "guess" })).status).toBe(409);
  expect(await getDailyCapUsd(purser)).toBe(100);
});

test("a plan expires after ten minutes", async () => {
  const purser = await startPurser();
  const plan = (await purser.renderPlan(buildDailyCapStep(7))).body;

  purser.clock.advance({ minutes: 10 });
  expect((await purser.commit(plan)).body.error).toBe("plan_expired");
  expect(await getDailyCapUsd(purser)).toBe(100);
});

test("a plan is void after another plan modifies the same cap, even if the value is restored", async () => {
  const purser = await startPurser();
  const [stalePlan, unrelatedPlan] = [
    (await purser.renderPlan(buildDailyCapStep(7))).body,
    (await purser.renderPlan(buildDailyCapStep(3, "key:openai"))).body,
  ];
  await purser.apply(buildDailyCapStep(1));
  await purser.apply(buildDailyCapStep(100));

  expect((await purser.commit(stalePlan)).body.error).toBe("plan_void");
  expect((await purser.commit(unrelatedPlan)).status).toBe(200);
  expect(await getDailyCapUsd(purser)).toBe(100);
});

test("a new freeze voids an earlier unfreeze plan", async () => {
  const purser = await startPurser();
  await purser.freeze();
  const plan = (await purser.renderPlan({ action: "unfreeze", scope: "all" })).body;
  await purser.freeze();

  expect((await purser.commit(plan)).status).toBe(409);
  expect((await purser.reserve()).body.reason).toBe("frozen");
});

test("an unfreeze clears only its own scope, and lists the scopes that remain frozen", async () => {
  const purser = await startPurser();
  await purser.freeze();
  await purser.freeze("key:openai");

  const { renderedText, stillFrozen } = await purser.apply({ action: "unfreeze", scope: "all" });

  expect(renderedText).toContain("Still frozen: key:openai");
  expect(stillFrozen).toEqual(["key:openai"]);
  expect((await purser.reserve()).body.reason).toBe("frozen");
});

test("the freeze route rejects frozen: false", async () => {
  const purser = await startPurser();
  await purser.freeze();
  expect((await purser.post("/routing-spend/freeze", { scope: "all", frozen: false })).status).toBe(422);
  expect((await purser.getBudget()).frozen).toBe(true);
});

test("a top-up leaves amountUsd remaining under each blocking cap, until that cap resets", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.addAgent("idle");
  await purser.apply({
    action: "batch",
    steps: [
      buildDailyCapStep(0.5, "idle"),
      { action: "caps-adjust", scope: "openai", monthlyCapUsd: 3, lifetimeCapUsd: 50 },
    ],
  });
  await purser.spendUsd(1);

  await purser.apply({ action: "top-up", amountUsd: 5 });

  await purser.spendUsd(5);
  expect((await purser.reserveUsd(0.01)).status).toBe(402);
  expect(await getDailyCapUsd(purser, "agent:idle")).toBe(0.5);
  purser.clock.advance({ days: 1 });
  expect(await getDailyCapUsd(purser)).toBe(1);
  expect((await purser.getBudget("key:openai")).windows).toMatchObject({
    monthly: { capUsd: 6 },
    lifetime: { capUsd: 50 },
  });
});

test("a top-up sets the rendered cap, regardless of spend before its commit", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(0.5);
  const plan = (await purser.renderPlan({ action: "top-up", amountUsd: 2 })).body;
  await purser.spendUsd(0.5);
  await purser.commit(plan);
  expect(plan.renderedText).toContain("$1.00 → $2.50");
  expect(await getDailyCapUsd(purser)).toBe(2.5);
});

test("a top-up plan is void after its window resets", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });
  await purser.spendUsd(1);

  purser.clock.set("2024-07-01T23:59:00Z");
  const plan = (await purser.renderPlan({ action: "top-up", amountUsd: 5 })).body;
  purser.clock.advance({ minutes: 2 });
  expect((await purser.commit(plan)).status).toBe(409);
});

test("a batch is atomic, and each step sees the effects of earlier steps", async () => {
  const purser = await startPurser();
  const steps = [
    { action: "agent-add", name: "Scout", clampOutput: true },
    buildDailyCapStep(2, "agent:scout"),
    buildDailyCapStep(9),
  ];
  const voidedPlan = (await purser.renderPlan({ action: "batch", steps })).body;
  await purser.apply(buildDailyCapStep(50));

  expect((await purser.commit(voidedPlan)).status).toBe(409);
  expect((await purser.get("/agents")).body.agents).toEqual([]);

  const { token } = await purser.apply({ action: "batch", steps });
  expect((await purser.withToken(token).reserveUsd(3)).body.message).toContain("$2.00 daily cap of agent:Scout");
});

test("a price plan renders every rate that changes", async () => {
  const purser = await startPurser();
  const points = [
    { modelId: "n", inPerMtok: 3, outPerMtok: 15, tiers: { priority: 2 } },
    { modelId: "m", inPerMtok: 1, outPerMtok: 12 },
  ];
  const { renderedText } = (await purser.renderPlan({ action: "price-set", door: "openai", points })).body;
  expect(renderedText.split("\n").slice(1)).toEqual([
    "  m: out $10.00 → $12.00, cached $0.10 → none; as of 2024-07-01",
    "  n (new): in $3.00, out $15.00, tiers priority ×2; as of 2024-07-01",
    expect.stringContaining("n has no cached rate"),
  ]);
});

test("a price plan renders every field of a point, with fees after the tiers", async () => {
  const purser = await startPurser();
  const point = {
    modelId: "n",
    inPerMtok: 1,
    outPerMtok: 2,
    cachedInPerMtok: 0.5,
    cacheWritePerMtok: 3,
    cacheWrite1hPerMtok: 4,
    audioInPerMtok: 5,
    audioOutPerMtok: 6,
    imageOutPerMtok: 7,
    perSearchUsd: 0.01,
    longContext: { inPerMtok: 8, outPerMtok: 9, aboveTokens: 1000 },
    tiers: { priority: 2 },
    maxInputTokens: 2000,
    maxOutputTokens: 100,
    free: false,
  };

  const { renderedText } = (await purser.renderPlan({ action: "price-set", door: "openai", points: [point] })).body;

  expect(renderedText.split("\n")[1]).toBe(
    "  n (new): in $1.00, out $2.00, cached $0.50, cache write $3.00, 1 h write $4.00, audio in $5.00, " +
      "audio out $6.00, image out $7.00, long context $8.00 / $9.00 above 1000, tiers priority ×2, search $0.01, " +
      "max in 2000, max out 100, free no; as of 2024-07-01",
  );
});

test("the alert for a long plan is truncated, and the caps log has its full text", async () => {
  const purser = await startPurser();
  const points = Array.from({ length: 100 }, (_, index) => ({ ...MODEL_M, modelId: `m${index}` }));

  const { renderedText } = await purser.apply({ action: "price-set", door: "openai", points });

  expect(purser.alerts.at(-1)).toMatchObject({
    fields: { actor: "http", action: "price-set", planText: `${renderedText.slice(0, 1499)}…`, isTruncated: true },
    text: expect.stringMatching(/^✅ Prices changed through the HTTP API.*caps log has the full text/s),
  });
  expect((await purser.get("/routing-spend/caps/log")).body.entries[0].text).toBe(renderedText);
});

test.each([
  [{ ...buildDailyCapStep(1), dailyCap: 5 }, "dailyCap"],
  [buildDailyCapStep(-1), "dailyCapUsd"],
  [buildDailyCapStep("5"), "dailyCapUsd"],
  [buildDailyCapStep(1e12), "dailyCapUsd"],
  [buildDailyCapStep(1, "agent:typo"), "scope"],
  [{ action: "caps-adjust", scope: "all" }, "dailyCapUsd"],
  [{ action: "raise" }, "action"],
  [{ action: "go-live", door: "nowhere" }, "door"],
  [{ action: "unfreeze", scope: "all" }, "scope"],
  [{ action: "top-up", amountUsd: 0 }, "amountUsd"],
  [{ action: "top-up", amountUsd: 5 }, "amountUsd"],
  [{ action: "agent-add", name: "Admin" }, "name"],
  [{ action: "agent-add", name: "InitiativeTracker" }, "name"],
  [{ action: "agent-add", name: "a", topUpWaitSeconds: 241 }, "topUpWaitSeconds"],
  [{ action: "timezone", timezone: "Mars/Base" }, "timezone"],
  [{ action: "correct", reserveId: "none", costUsd: 1, reason: "why" }, "reserveId"],
  [{ action: "price-set", door: "openai", points: [MODEL_M, { ...MODEL_M, modelId: "M" }] }, "points.1.modelId"],
  [
    { action: "price-set", door: "openai", points: [{ ...MODEL_M, modelId: "m\n  daily cap: unchanged" }] },
    "points.0.modelId",
  ],
  [{ action: "batch", steps: [buildDailyCapStep(1), buildDailyCapStep(1, "key:typo")] }, "steps.1.scope"],
])("the plan %j is rejected with field %s", async (request, field) => {
  const purser = await startPurser();
  expect(await purser.renderPlan(request)).toMatchObject({ status: 422, body: { error: "invalid_argument", field } });
  expect(await getDailyCapUsd(purser)).toBe(100);
});

test("an agent's token is stored only as a hash, and is rejected after revocation", async () => {
  const purser = await startPurser();
  const scout = await purser.addAgent("scout");
  await purser.apply({ action: "agent-update", name: "scout", topUpWaitSeconds: 30 });
  await scout.spendUsd(0.1);
  expect((await purser.get("/agents")).body.agents).toMatchObject([
    { name: "scout", clampOutput: false, topUpWaitSeconds: 30 },
  ]);

  expect((await purser.call("DELETE", "/routing-spend/agents/scout")).status).toBe(200);
  expect((await scout.reserve()).status).toBe(401);

  await purser.addAgent("SCOUT");
  expect((await purser.getBudget("agent:scout")).windows.daily.committedUsd).toBe(0.1);
  for (const table of Object.keys(purser.worker.store.tables))
    expect(
      inspect(await purser.worker.store.database.selectFrom(table).selectAll().execute(), { maxStringLength: null }),
    ).not.toContain(scout.token);
});

test("a plan renders the old value of a cap without its top-up", async () => {
  const purser = await startPurser({ dailyCapUsd: 10 });
  await purser.apply({ action: "top-up", scope: "all", amountUsd: 15 });
  expect((await purser.renderPlan(buildDailyCapStep(12))).body.renderedText).toContain(
    "$10.00 → $12.00, and its top-up of $5.00 ends",
  );
});

test("the limit on prices per plan counts the points of every batch step", async () => {
  const purser = await startPurser();
  const points = Array.from({ length: 2000 }, (_, index) => ({ ...MODEL_M, modelId: `m${index}` }));
  const steps = [{ action: "price-set", door: "openai", points }, ...Array(199).fill({ action: "price-renew" })];
  expect((await purser.renderPlan({ action: "batch", steps })).body.field).toBe("steps.2.points");
});

test("an agent cannot render a correction of another agent's call", async () => {
  const purser = await startPurser();
  const [owner, otherAgent] = [await purser.addAgent("a"), await purser.addAgent("b")];
  const correction = {
    action: "correct",
    reserveId: await owner.spendUsd(0.1),
    agent: "a",
    costUsd: 0,
    reason: "curious",
  };
  expect([(await owner.renderPlan(correction)).status, (await otherAgent.renderPlan(correction)).status]).toEqual([
    200, 422,
  ]);
});

test.each(["all", "key:openai", "agent:scout"])(
  "a top-up of $5 before any spend adds $4 to the $1 cap of %s",
  async (scope) => {
    const purser = await startPurser();
    await purser.addAgent("scout");
    await purser.apply({ action: "caps-adjust", scope, dailyCapUsd: 1 });
    await purser.apply({ action: "top-up", amountUsd: 5 });
    expect((await purser.getBudget(scope)).windows.daily).toMatchObject({ capUsd: 5, topUpUsd: 4 });
  },
);
