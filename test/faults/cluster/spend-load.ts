import { setTimeout as sleep } from "node:timers/promises";
import { waitAtMost } from "../../../src/lib/timeout";
import { runPostgresSql } from "../../support/postgres-server";
import { buildDefaultReply } from "../../support/provider-replies";
import { catchConnectionError, type Cluster } from "./cluster";

// The rates of `MODEL_M`.
const calculateCostMicros = (inputTokens, outputTokens) => inputTokens + 10 * outputTokens;

/** About 40 calls. */
const CAP_MICROS = 400_000;
const MIN_OUTPUT_TOKENS = 1000;
const CALL_INTERVAL_MS = 30;
/** A proxied call can wait for a failed worker's holds, and its loop must not wait with it. */
const MAX_LOOP_WAIT_MS = 500;
const FROZEN_LOAD_MS = 200;

const LEDGER_SQL = `SELECT agent, max_output_tokens, last.kind, coalesce(last.cost_nanos, hold_nanos) / 1000 AS micros
  FROM calls LEFT JOIN LATERAL (SELECT * FROM bookings WHERE call_id = calls.id ORDER BY id DESC LIMIT 1) last ON true`;

/**
 * Sends proxied and declared calls to every worker, as one agent after another. Each agent spends until its lifetime
 * cap refuses it, or until it is frozen. A call's agent and output limit identify it in the ledger.
 */
export function startSpendLoad({ workers, provider, server, random, sendWithRetry }: Cluster) {
  const agents = [];
  const pendingCalls = new Set<Promise<void>>();
  let isStopped = false;

  function billCall(call, inputTokens, outputTokens) {
    call.billCount++;
    call.billedMicros += calculateCostMicros(inputTokens, outputTokens);
  }

  provider.answer = async (request) => {
    provider.requests.length = 0;
    const { messages, max_tokens: outputTokens } = request.json;
    billCall(agents[Number(messages[0].content)].calls[outputTokens - MIN_OUTPUT_TOKENS], 1, outputTokens);
    await sleep(random.nextInteger(40));
    return buildDefaultReply(request, { input: 1, output: outputTokens });
  };

  async function sendProxiedCall(api, call, agentIndex) {
    const body = { model: "m", max_tokens: call.outputTokens, messages: [{ role: "user", content: `${agentIndex}` }] };
    const { status, headers } = await catchConnectionError(api.post("/doors/openai/v1/chat/completions", body));
    call.refusalReason = headers?.["x-purser-refusal"];
    if (![0, 200, 503].includes(status) && !call.refusalReason) call.unexpectedStatus = status;
  }

  async function sendDeclaredCall(api, call) {
    const { outputTokens } = call;
    const { status, body } = await catchConnectionError(api.reserve({ maxOutputTokens: outputTokens }));
    call.refusalReason = body.reason;
    if (status !== 201) return;
    billCall(call, 0, outputTokens);
    const settlement = await sendWithRetry((worker) =>
      worker.withToken(api.token).settle({ reserveId: body.reserveId, outputTokens }),
    );
    if (settlement.status === 200) call.isSettled = true;
    else call.unexpectedStatus = settlement.status;
  }

  async function runCallLoop(worker, sendCall) {
    for (; !isStopped; await sleep(random.nextInteger(2 * CALL_INTERVAL_MS))) {
      const agent = agents.at(-1);
      if (!agent) continue;
      const outputTokens = MIN_OUTPUT_TOKENS + agent.calls.length;
      const call = { outputTokens, isAfterFreeze: agent.isFrozen, billCount: 0, billedMicros: 0 };
      agent.calls.push(call);
      const pendingCall = sendCall(worker.withToken(agent.token), call, agents.length - 1);
      pendingCalls.add(pendingCall);
      await waitAtMost(
        MAX_LOOP_WAIT_MS,
        pendingCall.then(() => pendingCalls.delete(pendingCall)),
      );
    }
  }

  let planCount = 0;
  /** Each attempt uses a new name, since the commit of a failed one may have succeeded. */
  async function addAgent(worker) {
    const name = `agent-${++planCount}`;
    const steps = [
      { action: "agent-add", name },
      { action: "caps-adjust", scope: `agent:${name}`, lifetimeCapUsd: CAP_MICROS / 1e6 },
    ];
    const plan = await worker.renderPlan({ action: "batch", steps });
    return { ...(plan.status < 300 ? await worker.commit(plan.body) : plan), name };
  }

  const hasReachedCap = ({ calls }) => calls.some(({ refusalReason }) => refusalReason === "cap-exceeded");

  async function runOperatorLoop() {
    while (!isStopped) {
      const { name, status, body } = await sendWithRetry(addAgent);
      if (!body.token) throw new Error(`Adding ${name} failed with status ${status}: ${JSON.stringify(body)}`);
      const agent = { name, token: body.token, calls: [], isFrozen: false };
      const willFreeze = agents.push(agent) % 3 === 0;
      while (!isStopped && !(willFreeze ? agent.calls.length >= 10 : hasReachedCap(agent))) await sleep(10);
      if (!willFreeze) continue;
      agent.isFrozen = (await sendWithRetry((worker) => worker.freeze(`agent:${name}`))).status === 200;
      await sleep(FROZEN_LOAD_MS);
    }
  }

  const senders = [sendProxiedCall, sendProxiedCall, sendDeclaredCall];
  const loops = workers.flatMap((worker) => senders.map((sendCall) => runCallLoop(worker, sendCall)));
  const ended = Promise.all([...loops, runOperatorLoop()]);

  return {
    ended,
    /** The final freezes end the calls that still wait for budget. */
    async stop() {
      isStopped = true;
      await ended;
      for (const worker of workers) await worker.freeze("key:openai");
      await Promise.all(pendingCalls);
    },
    /** Compares what the callers and the provider observed with the ledger. */
    async checkResults() {
      const rowsByCall = new Map();
      for (const row of await runPostgresSql(server.url, LEDGER_SQL)) {
        const key = `${row.agent} ${row.max_output_tokens}`;
        rowsByCall.set(key, [...(rowsByCall.get(key) ?? []), row]);
      }
      const frozenScopes = (await runPostgresSql(server.url, "SELECT scope FROM freezes")).map(({ scope }) => scope);
      const violations = [];
      const calls = [];
      for (const { name, isFrozen, calls: agentCalls } of agents) {
        const billedMicros = agentCalls.reduce((sum, call) => sum + call.billedMicros, 0);
        if (billedMicros > CAP_MICROS) violations.push(`cap exceeded: ${name} was billed $${billedMicros / 1e6}`);
        if (isFrozen && !frozenScopes.includes(`agent:${name}`)) violations.push(`freeze lost: ${name}`);
        for (const call of agentCalls) {
          calls.push(Object.assign(call, { name, rows: rowsByCall.get(`${name} ${call.outputTokens}`) ?? [] }));
          violations.push(...listCallViolations(call).map((violation) => `${violation}: ${JSON.stringify(call)}`));
        }
      }
      const counts = {
        billedCalls: calls.filter(({ billCount }) => billCount > 0).length,
        reachedCaps: agents.filter(hasReachedCap).length,
        freezes: agents.filter(({ isFrozen }) => isFrozen).length,
        callsAfterFreeze: calls.filter(({ isAfterFreeze }) => isAfterFreeze).length,
        releasedUnknownCommits: calls.filter(({ rows }) => rows.some(({ kind }) => kind === "released")).length,
      };
      return { violations, counts };
    },
  };
}

function listCallViolations({ rows, billCount, billedMicros, refusalReason, ...call }) {
  const ledgerMicros = rows.reduce((sum, { micros }) => sum + Number(micros), 0);
  const checks = {
    "unexpected status": call.unexpectedStatus,
    "admitted after a freeze": call.isAfterFreeze && rows.length + billCount > 0,
    "forwarded twice": billCount > 1,
    "bill missing from the ledger": ledgerMicros < billedMicros,
    "settlement lost": call.isSettled && !rows.some(({ kind }) => kind === "settled"),
    "refused but forwarded": refusalReason && billCount > 0,
    "refused but not released": refusalReason && ledgerMicros > 0,
  };
  return Object.keys(checks).filter((name) => checks[name]);
}
