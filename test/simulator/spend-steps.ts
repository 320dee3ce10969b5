import assert from "node:assert/strict";
import { ADMIN_CALLER } from "../../src/domain/auth/agents";
import { createTokenUsage } from "../../src/domain/pricing/usage";
import { getReserveId } from "../../src/domain/spend/calls";
import { createDeclaredReservation } from "../../src/domain/spend/reservation";
import { canChargeFlow } from "./flow-model";
import { WILDCARD_SCOPE, WINDOWS } from "./spend-model";
import { AGENTS, CUSTOMERS, DOORS, SCOPES } from "./simulation";

/** Resolves with false if `promise` rejects with a domain error. Any other error is rethrown. */
export const didSucceed = (promise) =>
  promise.then(
    () => true,
    (error) => (error.code && !error.code.startsWith("SQLITE") ? false : Promise.reject(error)),
  );

export function requestAdmission(simulation, { agent, childToken, ...request }, worker = simulation.worker) {
  return worker.admissionController.reserve(
    createDeclaredReservation({ modelId: "m", ...request }, childToken?.caller ?? simulation.callers[agent], new Map()),
  );
}

export function createRandomRequest({ random }) {
  return {
    agent: random.pick(AGENTS),
    door: random.pick(DOORS),
    inputTokens: random.nextInteger(3) * 10_000,
    maxOutputTokens: random.nextInteger(12) * 1000,
  };
}

const pickCustomer = ({ random }) => (random.chooseOneIn(2) ? random.pick(CUSTOMERS) : undefined);

/** Picks a valid child token, if there is one. An expired one is forgotten, even if the clock is set back later. */
function pickChildToken(simulation) {
  simulation.childTokens = simulation.childTokens.filter(({ expiresAt }) => expiresAt > simulation.spendModel.now);
  return simulation.random.pick(simulation.childTokens);
}

function createAttributionFields(simulation) {
  const customer = pickCustomer(simulation);
  const childToken = simulation.random.chooseOneIn(3) ? pickChildToken(simulation) : undefined;
  return {
    tags: customer && { customer },
    ...(childToken && { childToken, agent: childToken.agent, flowId: undefined }),
  };
}

/** Picks an open call three times in four, and otherwise any call. */
function pickCall({ random, spendModel }) {
  return (
    (!random.chooseOneIn(4) && random.pick(spendModel.calls.filter(({ state }) => state === "open"))) ||
    random.pick(spendModel.calls)
  );
}

/** Marks the open plans that change `subject` as stale. */
export function invalidatePlans(simulation, subject) {
  for (const plan of simulation.openPlans) if (plan.subject === subject) plan.isStale = true;
}

export function recordFreeze(simulation, scope, reason) {
  if (!simulation.spendModel.frozenScopes.has(scope)) simulation.expectedFreezeReasons.push(reason);
  simulation.spendModel.freeze(scope);
  invalidatePlans(simulation, `freeze ${scope}`);
}

async function renderPlan(simulation, request, subject, applyToModel) {
  const plan = await simulation.worker.plans.render(request, "simulator");
  simulation.openPlans.push({ ...plan, subject, applyToModel });
}

/** Ends the wait at once, so that the model need not predict the top-up or reset that would. */
async function resumeParkedFlow({ worker, flows }, flowId) {
  const flow = flows.find((candidate) => candidate.flowId === flowId);
  await worker.store.synchronize();
  const { budgetRequest, waitInstanceId } = await worker.flowStore.read(flowId);
  assert.ok(budgetRequest, "a flow that a cap has refused is parked");
  await worker.flowRegistry.change(ADMIN_CALLER, flowId, "resume", {
    expectedRevision: flow.revision + 1,
    waitInstanceId,
  });
  flow.revision += 2;
}

export const spendSteps = {
  /** One to five concurrent calls, which share a transaction. */
  async reserveCalls(simulation) {
    const { random, spendModel } = simulation;
    const requests = Array.from({ length: random.chooseOneIn(3) ? 1 + random.nextInteger(5) : 1 }, () => ({
      ...createRandomRequest(simulation),
      flowId: random.chooseOneIn(8) ? random.pick(simulation.flows)?.flowId : undefined,
    }));
    // A refusal parks its flow, and the order of a batch's refusals is unknown, so each flow gets one call.
    for (const request of requests)
      if (requests.some((other) => other !== request && other.flowId === request.flowId)) request.flowId = undefined;
    // The number of alerts depends on the order of refusals by overlapping caps, so only a single call gets these.
    if (requests.length === 1) Object.assign(requests[0], createAttributionFields(simulation));
    const results = await simulation.awaitWithTimers(
      Promise.all(requests.map((request) => requestAdmission(simulation, request))),
    );

    // Workers take the lock in any order, and a call that waits for a load follows the rest of its batch. Call ids give
    // the order of the admissions, and later holds change no refusal.
    const getOrder = (index) => results[index].call?.id ?? Number.MAX_SAFE_INTEGER;
    const orderedIndexes = [...requests.keys()].sort((first, second) => getOrder(first) - getOrder(second));
    orderedIndexes.forEach((index) => {
      const [request, result] = [requests[index], results[index]];
      const flow = simulation.flows.find(({ flowId }) => flowId === request.flowId);
      const expected =
        flow && !canChargeFlow(flow, request.agent)
          ? { reason: "flow-not-active", retryable: false }
          : spendModel.reserve(request);
      assert.deepEqual(
        [result.reason, result.retryable],
        [expected.reason, expected.retryable],
        `the admission result of ${JSON.stringify(request)}`,
      );
      if (result.kind !== "admitted") return;
      assert.equal(result.call.holdNanos, BigInt(expected.hold) * 1000n, "holdNanos");
      expected.reserveId = getReserveId(result.call);
    });
    for (const [index, { flowId }] of requests.entries()) {
      const { reason, retryable } = results[index];
      if (flowId && reason === "cap-exceeded" && !retryable) await resumeParkedFlow(simulation, flowId);
    }
  },

  async settleCall(simulation) {
    const call = pickCall(simulation);
    if (!call) return;
    const usage = {
      inputTokens: simulation.random.nextInteger(5000),
      outputTokens: simulation.random.nextInteger(6000),
    };
    const costNanos = await simulation.worker.ledger.settle(
      call.reserveId,
      simulation.callers[call.agent].tokenId,
      createTokenUsage(usage.inputTokens, usage.outputTokens, usage.cachedInputTokens),
      call.childTokenId,
    );
    assert.equal(costNanos, BigInt(simulation.spendModel.settle(call, usage)) * 1000n, "the cost of a settle");
  },

  async releaseCall(simulation) {
    const call = pickCall(simulation);
    if (!call) return;
    const released = await didSucceed(
      simulation.worker.ledger.release(call.reserveId, simulation.callers[call.agent].tokenId, call.childTokenId),
    );
    assert.equal(released, simulation.spendModel.release(call), "whether a release is allowed");
  },

  async correctCall(simulation) {
    const call = simulation.random.pick(simulation.spendModel.calls.filter(({ state }) => state !== "open"));
    if (!call) return;
    const costMicros = simulation.random.nextInteger(100_000);
    await simulation.applyPlan({
      action: "correct",
      reserveId: call.reserveId,
      costUsd: costMicros / 1e6,
      reason: "invoice",
    });
    simulation.spendModel.correct(call, costMicros);
  },

  async freezeScope(simulation, label) {
    const scope = simulation.random.pick(SCOPES);
    await simulation.worker.freezes.freeze({ scope, actor: "simulator", reason: label });
    recordFreeze(simulation, scope, label);
  },

  async planUnfreeze(simulation) {
    const scope = simulation.random.pick([...simulation.spendModel.frozenScopes]);
    if (scope)
      await renderPlan(simulation, { action: "unfreeze", scope }, `freeze ${scope}`, () =>
        simulation.spendModel.frozenScopes.delete(scope),
      );
  },

  async createChildToken(simulation) {
    const { random, worker, spendModel } = simulation;
    const parent = random.chooseOneIn(2) ? pickChildToken(simulation) : undefined;
    if (parent?.scopes.length >= 4) return;
    const agent = parent?.agent ?? random.pick(AGENTS);
    const customer = pickCustomer(simulation);
    const budgetMicros = random.pick([100_000, 300_000, 1_000_000]);
    const { tokenId, token, expiresAt } = await worker.childTokens.create(parent?.caller ?? simulation.callers[agent], {
      budgetUsd: budgetMicros / 1e6,
      ttlSeconds: 30 * 86_400,
      tags: customer && { customer },
    });
    spendModel.setCap(`token:${tokenId}`, "lifetime", budgetMicros);
    simulation.childTokens.push({
      tokenId,
      agent,
      expiresAt,
      caller: worker.agents.authenticate(token),
      customer: parent?.customer ?? customer,
      scopes: [...(parent?.scopes ?? []), `token:${tokenId}`],
    });
  },

  async revokeChildToken(simulation) {
    const { tokenId, agent } = pickChildToken(simulation) ?? {};
    if (!tokenId) return;
    const { costUsd } = await simulation.worker.childTokens.revoke(simulation.callers[agent], tokenId);
    const { booked, held } = simulation.spendModel.getUsage(`token:${tokenId}`, "lifetime");
    assert.equal(Math.round(costUsd * 1e6), booked + held, "the cost of a revoked token");
    const isRevoked = ({ scopes }) => scopes.includes(`token:${tokenId}`);
    for (const childToken of simulation.childTokens.filter(isRevoked)) {
      const request = { ...createRandomRequest(simulation), childToken };
      assert.equal(
        await didSucceed(requestAdmission(simulation, request)),
        false,
        "whether a revoked token is accepted",
      );
    }
    simulation.childTokens = simulation.childTokens.filter((childToken) => !isRevoked(childToken));
  },

  planCap(simulation) {
    const [scope, window] = [
      simulation.random.pick([...SCOPES, WILDCARD_SCOPE, WILDCARD_SCOPE]),
      simulation.random.pick(WINDOWS),
    ];
    const cap = simulation.random.pick([undefined, undefined, undefined, 0, 300_000, 1_000_000, 2_000_000, 5_000_000]);
    const request = { action: "caps-adjust", scope, [`${window}CapUsd`]: cap === undefined ? null : cap / 1e6 };
    return renderPlan(simulation, request, `cap ${scope} ${window}`, () =>
      simulation.spendModel.setCap(scope, window, cap),
    );
  },

  planPrice(simulation) {
    const rates = {
      inPerMtok: 1 + simulation.random.nextInteger(3),
      outPerMtok: 5 + simulation.random.nextInteger(10),
    };
    const steps = DOORS.map((door) => ({ action: "price-set", door, points: [{ modelId: "m", ...rates }] }));
    return renderPlan(simulation, { action: "batch", steps }, "price", () => (simulation.spendModel.rates = rates));
  },

  async commitPlan(simulation) {
    const [plan] = simulation.openPlans.splice(
      simulation.random.nextInteger(Math.max(1, simulation.openPlans.length)),
      1,
    );
    if (!plan) return;
    if (plan.subject.startsWith("cap tag:")) {
      // Only the commit that creates a tag's totals stores the windows, and the model does not know which that is.
      await simulation.worker.store.write((transaction) => simulation.worker.windows.advance(transaction));
      simulation.spendModel.observeTime();
    }
    const tryCommit = () => didSucceed(simulation.worker.plans.commit({ ...plan, pin: "" }, "simulator"));
    const isValid = !plan.isStale && simulation.spendModel.now < plan.expiresAt;
    assert.equal(await tryCommit(), isValid, `whether this plan commits: ${plan.renderedText}`);
    assert.equal(await tryCommit(), false, "whether a plan commits a second time");
    if (!isValid) return;
    plan.applyToModel();
    invalidatePlans(simulation, plan.subject);
  },

  async topUpScope(simulation) {
    const [scope, amountMicros] = [simulation.random.pick(SCOPES), 500_000 * (1 + simulation.random.nextInteger(4))];
    const committed = await didSucceed(
      simulation.applyPlan({ action: "top-up", scope, amountUsd: amountMicros / 1e6 }),
    );
    const raisedWindows = simulation.spendModel.topUp(scope, amountMicros);
    assert.equal(committed, raisedWindows.length > 0, "whether the top-up raises a cap");
    for (const window of raisedWindows) invalidatePlans(simulation, `cap ${scope} ${window}`);
  },
};
