import type { Connection } from "../../../client/connection";
import type { FlowRecord } from "../../../contracts/flows/flow";
import type { CommitResult, PlanInput } from "../../../contracts/plans";
import type { Pin } from "../../../domain/auth/pin";
import type { Plans } from "../../../domain/plans/plans";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../../lib/clock";
import type { DemoClock } from "./demo-clock";
import { listSampleFlows, SAMPLE_INITIATIVES, type SampleFlow } from "./sample-work";
import type { TrafficGenerator } from "./traffic";
import { buildSetupPlan } from "./workload";

export interface HistoryDependencies {
  pin: Pin;
  plans: Plans;
}

interface HistoryContext {
  worker: HistoryDependencies;
  clock: DemoClock;
  connection: Connection;
  traffic: TrafficGenerator;
}

export const DEMO_PIN = "123456";
export const HISTORY_MS = 35 * DAY_MS;

async function runSampleFlow({ clock, connection, traffic }: HistoryContext, sample: SampleFlow): Promise<void> {
  const { agent, goal, steps, lastChange } = sample;
  const fields = { controllerId: agent, ownerKey: "demo", idempotencyKey: String(sample.ageMs), goal, budgetUsd: 5 };
  let flow = await connection.post<FlowRecord>("/flows", fields);
  const changeFlow = async (name: string, body: object): Promise<void> => {
    flow = await connection.post(`/flows/${flow.flowId}/${name}`, { ...body, expectedRevision: flow.revision });
  };
  for (const currentStep of steps) {
    await changeFlow("start", { currentStep });
    await traffic.makeCall(traffic.getProfile(agent), flow.flowId);
    clock.advanceTo(clock.now() + (1 + Math.random()) * MINUTE_MS);
  }
  if (lastChange) await changeFlow(...lastChange);
}

/** Sets the worker up, and advances `clock` by `HISTORY_MS`. Resolves with the agents' tokens, by name. */
export async function generateHistory(context: HistoryContext): Promise<Record<string, string>> {
  const { worker, clock, connection, traffic } = context;
  const endsAt = clock.now() + HISTORY_MS;
  const commitPlan = async (request: PlanInput): Promise<CommitResult> =>
    worker.plans.commit({ ...(await worker.plans.render(request, "cli")), pin: DEMO_PIN }, "cli");
  await worker.pin.set(DEMO_PIN, undefined, "cli");
  const { tokens } = await commitPlan(buildSetupPlan(clock.now()));

  const researcher = traffic.getProfile("researcher");
  const events: { ageMs: number; run(): unknown }[] = [
    ...listSampleFlows(endsAt).map((flow) => ({ ageMs: flow.ageMs, run: () => runSampleFlow(context, flow) })),
    ...SAMPLE_INITIATIVES.map(({ ageMs, initiative }) => ({
      ageMs,
      run: () => connection.post("/initiatives", initiative),
    })),
    // The researcher loops until its cap stops it.
    { ageMs: 9 * DAY_MS, run: () => (researcher.callsPerHour *= 50) },
    { ageMs: 9 * DAY_MS - 2 * HOUR_MS, run: () => (researcher.callsPerHour /= 50) },
    { ageMs: 8 * DAY_MS, run: () => commitPlan({ action: "caps-adjust", scope: "agent:researcher", dailyCapUsd: 8 }) },
    // A change to the coder's prompt breaks its cache.
    { ageMs: 26 * HOUR_MS, run: () => (traffic.getProfile("coder").cachedShare = 0.05) },
  ];
  for (const { ageMs, run } of events.sort((first, second) => second.ageMs - first.ageMs)) {
    await traffic.generateUntil(endsAt - ageMs);
    await run();
  }
  await traffic.generateUntil(endsAt);
  return tokens!;
}
