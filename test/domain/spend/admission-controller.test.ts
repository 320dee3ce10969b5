import { expect, test } from "vitest";
import { ADMIN_CALLER } from "../../../src/domain/auth/agents";
import { createDeclaredReservation } from "../../../src/domain/spend/reservation";
import { MODEL_M, PIN } from "../../support/api";
import { startPurser } from "../../support/purser";

test("of 50 concurrent reserves, exactly those that fit the cap are admitted", async () => {
  const purser = await startPurser({ dailyCapUsd: 1 });

  const responses = await Promise.all(Array.from({ length: 50 }, () => purser.reserveUsd(0.1)));

  const refused = responses.filter(({ status }) => status === 402);
  expect(responses.filter(({ status }) => status === 201)).toHaveLength(10);
  expect(refused).toHaveLength(40);
  for (const { body } of refused)
    expect(body).toMatchObject({ error: "refused", reason: "cap-exceeded", retryable: true });
});

test("200 concurrent reserves of mixed sizes by several agents exceed no cap of any scope", async () => {
  const purser = await startPurser({ dailyCapUsd: 5 });
  const agents = [await purser.addAgent("a"), await purser.addAgent("b"), await purser.addAgent("c")];
  await purser.apply({ action: "caps-adjust", scope: "agent:a", hourlyCapUsd: 0.5 });

  const responses = await Promise.all(
    Array.from({ length: 200 }, (_, index) => agents[index % 3].reserveUsd(0.01 * (1 + (index % 13)))),
  );

  const heldCents = responses
    .filter(({ status }) => status === 201)
    .reduce((sum, { body }) => sum + Math.round(body.reserveUsd * 100), 0);
  expect(heldCents).toBeLessThanOrEqual(500);
  expect(heldCents).toBeGreaterThan(487);
  expect((await purser.getBudget()).heldUsd).toBe(heldCents / 100);
  expect((await purser.getBudget("agent:a")).heldUsd).toBeLessThanOrEqual(0.5);
});

test("$0.10 and $0.20 fit a $0.30 cap exactly", async () => {
  const purser = await startPurser({ dailyCapUsd: 0.3 });
  await purser.spendUsd(0.1);
  await purser.spendUsd(0.2);

  const { body } = await purser.reserve({ inputTokens: 1, maxOutputTokens: 0 });
  expect(body).toMatchObject({ reason: "cap-exceeded", retryable: false });
});

test("a cap of 0 refuses every call, including one with a hold of $0", async () => {
  const purser = await startPurser({ dailyCapUsd: 5 });
  await purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 0 });

  expect((await purser.getBudget()).windows.daily.capUsd).toBe(0);
  for (const usd of [0.01, 0])
    expect((await purser.reserveUsd(usd)).body).toMatchObject({ reason: "cap-exceeded", retryable: false });
});

const SCOPE_WINDOW_PAIRS = ["all", "key:openai", "agent:admin"].flatMap((scope) =>
  ["hourly", "daily", "weekly", "monthly", "lifetime"].map((window) => [scope, window]),
);

test.each(SCOPE_WINDOW_PAIRS)("a cap on scope %s is enforced in the %s window", async (scope, window) => {
  const purser = await startPurser();
  await purser.apply({ action: "caps-adjust", scope, [`${window}CapUsd`]: 1 });
  await purser.spendUsd(0.75);

  const { body } = await purser.reserveUsd(0.5);
  const capName = scope === "all" ? `overall ${window} cap` : `${window} cap of ${scope}`;
  expect(body.message).toContain(`$1.00 ${capName} has $0.25 left`);
  expect(body.message).toContain("An output limit of 25000 tokens would fit");
  expect((await purser.reserveUsd(0.25)).status).toBe(201);
});

test("a call is admitted only while its door is live, priced and capped", async () => {
  const purser = await startPurser({ bare: true });
  await purser.worker.pin.set(PIN, undefined, "cli");
  const getRefusalReason = async () => (await purser.reserve()).body.reason;

  expect(await getRefusalReason()).toBe("not-live");
  await purser.apply({ action: "go-live", door: "openai" });
  expect(await getRefusalReason()).toBe("unknown-price");
  await purser.apply({ action: "price-set", door: "openai", points: [MODEL_M] });
  await purser.apply({ action: "caps-adjust", scope: "agent:admin", dailyCapUsd: 1 });
  expect(await getRefusalReason()).toBe("invalid-cap");
  await purser.apply({ action: "caps-adjust", scope: "key:openai", monthlyCapUsd: 1 });
  expect((await purser.reserve()).status).toBe(201);
  await purser.apply({ action: "go-live", door: "openai", enabled: false });
  expect(await getRefusalReason()).toBe("not-live");
});

test("a call without maxOutputTokens is refused", async () => {
  const purser = await startPurser();
  expect((await purser.reserve({ maxOutputTokens: undefined })).body.reason).toBe("unbounded-reservation");
  expect(await purser.listCalls()).toEqual([]);
});

test("a call with an unknown flowId is refused", async () => {
  const purser = await startPurser();
  expect((await purser.reserve({ flowId: "none" })).body.reason).toBe("flow-not-active");
  expect(await purser.listCalls()).toEqual([]);
});

test("a database moved to another machine admits calls only after a go-live on that machine", async () => {
  const purser = await startPurser();
  await purser.restart(() => (purser.env.PURSER_MACHINE_ID = "otherClient"));
  expect((await purser.reserve()).body.reason).toBe("no-cap-slice");

  await purser.apply({ action: "go-live", door: "openai" });
  expect((await purser.reserve()).status).toBe(201);
});

test("a freeze refuses only new calls in its own scope", async () => {
  const purser = await startPurser({ doors: ["openai", "groq"] });
  const [agentA, agentB] = [await purser.addAgent("a"), await purser.addAgent("b")];
  const { reserveId } = (await agentA.reserve()).body;

  await agentB.freeze("agent:a");
  await agentB.freeze("GROQ");

  expect((await agentA.reserve()).body.reason).toBe("frozen");
  expect((await agentB.reserve({ door: "groq" })).body.reason).toBe("frozen");
  expect((await agentB.reserve()).status).toBe(201);
  expect((await agentA.settle({ reserveId, outputTokens: 100 })).body).toEqual({ costUsd: 0.001 });
});

test("freezing an unknown agent returns 404", async () => {
  const purser = await startPurser();
  const agentA = await purser.addAgent("a");
  expect((await agentA.freeze("agent:nobody")).status).toBe(404);
});

test("a freeze refuses a call that was queued before it", async () => {
  const { worker } = await startPurser();
  const request = { door: "openai", modelId: "m", inputTokens: 1, maxOutputTokens: 1 };

  const queuedAdmission = worker.admissionController.reserve(
    createDeclaredReservation(request, ADMIN_CALLER, new Map()),
  );
  await worker.freezes.freeze({ scope: "all", actor: "admin" });

  expect(await queuedAdmission).toMatchObject({ reason: "frozen" });
});

test("a chain whose paid door is capped or frozen admits calls only once its free door is live", async () => {
  const purser = await startPurser({
    dailyCapUsd: 1,
    settings: {
      doors: { local: { wire: "openai", baseUrl: "http://127.0.0.1:1" } },
      chains: {
        cheap: [
          { door: "local", modelId: "llama3" },
          { door: "openai", modelId: "m" },
        ],
      },
    },
  });
  const reserveOnChain = (usd) => purser.reserveUsd(usd, { chain: "cheap", door: undefined, modelId: undefined });

  const { reserveId, door } = (await reserveOnChain(1)).body;
  expect(door).toBe("openai");
  expect((await reserveOnChain(0.1)).body).toMatchObject({ reason: "chain-exhausted", retryable: true });
  await purser.settle({ reserveId, outputTokens: 100_000 });
  expect((await reserveOnChain(0.1)).body).toMatchObject({ reason: "chain-exhausted", retryable: false });

  await purser.apply({ action: "go-live", door: "local", free: true });
  await purser.freeze();
  const freeHold = (await reserveOnChain(0.1)).body;
  expect(freeHold).toMatchObject({ door: "local", modelId: "llama3", reserveUsd: 0 });
  expect((await purser.settle({ reserveId: freeHold.reserveId, outputTokens: 5000 })).body.costUsd).toBe(0);
});

test("a repeated reserve returns the existing hold only if it is identical, open and not frozen", async () => {
  const purser = await startPurser();
  const first = await purser.reserve({ reserveId: "r1" });

  expect(await purser.reserve({ reserveId: "r1" })).toMatchObject({ status: 200, body: first.body });
  expect((await purser.getBudget()).heldUsd).toBe(0.01);
  expect((await purser.reserve({ reserveId: "r1", maxOutputTokens: 999 })).status).toBe(409);
  await purser.freeze();
  expect((await purser.reserve({ reserveId: "r1" })).body.reason).toBe("frozen");
  await purser.settle({ reserveId: "r1" });
  expect((await purser.reserve({ reserveId: "r1" })).status).toBe(409);
});

test("a reserveId is scoped to the token that created it", async () => {
  const purser = await startPurser();
  const [agentA, agentB] = [await purser.addAgent("a"), await purser.addAgent("b")];
  const { reserveId } = (await agentA.reserve()).body;

  for (const otherClient of [agentB, purser]) {
    expect((await otherClient.settle({ reserveId })).status).toBe(404);
    expect((await otherClient.post("/routing-spend/release", { reserveId })).status).toBe(404);
  }
  expect((await agentA.reserve({ reserveId: "same" })).status).toBe(201);
  expect((await agentB.reserve({ reserveId: "same" })).status).toBe(201);
  expect((await agentB.listCalls()).map(({ agent }) => agent)).toEqual(["b"]);
});

test.each([
  [{ inputTokens: -1 }, "inputTokens"],
  [{ inputTokens: 1.5 }, "inputTokens"],
  [{ inputTokens: "10" }, "inputTokens"],
  [{ maxOutputTokens: 1e30 }, "maxOutputTokens"],
  [{ modelId: undefined }, "modelId"],
  [{ modelId: "m\nnext line" }, "modelId"],
  [{ chain: "cheap" }, "chain"],
  [{ maxTokens: 5 }, "maxTokens"],
  [{ reserveId: "purser_1_1" }, "reserveId"],
])("a reserve with %j returns 422 with the field name and creates no hold", async (fields, field) => {
  const purser = await startPurser();
  const { status, body } = await purser.reserve(fields);
  expect({ status, field: body.message.split(":")[0] }).toEqual({ status: 422, field });
  expect(await purser.listCalls()).toEqual([]);
});

test("spellings of a key name that share an environment variable identify one key", async () => {
  const doors = { "azure-east": { wire: "openai", baseUrl: "http://127.0.0.1:1" } };
  const purser = await startPurser({ doors: ["azure-east"], settings: { doors }, env: { PURSER_KEY_AZURE_EAST: "k" } });

  await purser.freeze("AZURE_EAST");

  expect((await purser.reserve({ door: "azure-east" })).body.reason).toBe("frozen");
  expect((await purser.renderPlan({ action: "go-live", door: "openai", keyRef: "azure_east" })).body.field).toBe(
    "keyRef",
  );
});

test("a name that is both a door and another door's key freezes both keys", async () => {
  const purser = await startPurser({ doors: ["openai", "groq"] });
  await purser.apply({ action: "go-live", door: "groq", keyRef: "openai" });
  await purser.apply({ action: "go-live", door: "openai", keyRef: "work" });
  expect((await purser.freeze("openai")).body.scopes).toEqual(["key:work", "key:openai"]);
});
