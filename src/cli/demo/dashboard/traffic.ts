import type { Store } from "../../../db/store";
import type { Agents } from "../../../domain/auth/agents";
import { calculateCostNanos } from "../../../domain/pricing/cost";
import { createTokenUsage } from "../../../domain/pricing/usage";
import type { AdmissionController } from "../../../domain/spend/admission-controller";
import type { Ledger } from "../../../domain/spend/ledger";
import { createDeclaredReservation } from "../../../domain/spend/reservation";
import { HOUR_MS } from "../../../lib/clock";
import type { DemoClock } from "./demo-clock";
import { AGENT_PROFILES, type AgentProfile, CUSTOMERS } from "./workload";

export interface TrafficDependencies {
  store: Store;
  agents: Agents;
  admissionController: AdmissionController;
  ledger: Ledger;
}

/** The calls of one slot share two commits. */
const SLOT_MS = 3 * HOUR_MS;

const varyCount = (count: number): number => Math.round(count * (0.5 + Math.random()));

export const pickRandomItem = <Item>(items: readonly Item[]): Item => items[Math.floor(Math.random() * items.length)]!;

/** The multiplier of an agent's call rate at `time`. */
function getLoadFactor({ servesCustomers }: AgentProfile, time: number): number {
  const date = new Date(time);
  const weekdayFactor = [0, 6].includes(date.getDay()) ? 0.5 : 1.15;
  return weekdayFactor * (1 + (servesCustomers ? 0.8 : 0.3) * Math.cos(((date.getHours() - 13) * Math.PI) / 12));
}

/** Makes generated calls through the worker's own admission and ledger, so that caps and alerts apply to them. */
export class TrafficGenerator {
  private readonly profiles = AGENT_PROFILES.map((profile) => ({ ...profile }));

  constructor(
    private readonly worker: TrafficDependencies,
    private readonly clock: DemoClock,
  ) {}

  /** The first profile of `agent`. A change to it applies to later calls. */
  getProfile(agent: string): AgentProfile {
    return this.profiles.find((profile) => profile.agent === agent)!;
  }

  /** Advances the clock to `endsAt`, making the calls of that time. */
  async generateUntil(endsAt: number): Promise<void> {
    while (this.clock.now() < endsAt) {
      const from = this.clock.now();
      const durationMs = Math.min(SLOT_MS, endsAt - from);
      const calls = this.profiles.flatMap((profile) => {
        const meanCount = (profile.callsPerHour * getLoadFactor(profile, from + durationMs / 2) * durationMs) / HOUR_MS;
        const length = Math.floor(meanCount * (0.6 + 0.8 * Math.random()) + Math.random());
        return Array.from({ length }, () => ({ profile, at: from + Math.random() * durationMs }));
      });
      // Queued writes run in order, so each admission sees the time that the write before it has set.
      await Promise.all(
        calls
          .sort((first, second) => first.at - second.at)
          .flatMap(({ profile, at }) => [
            this.worker.store.write(() => this.clock.advanceTo(at)),
            this.makeCall(profile),
          ]),
      );
      this.clock.advanceTo(from + durationMs);
    }
  }

  /** Resolves once the call is refused or settled. It stays open until `response` resolves. */
  async makeCall(profile: AgentProfile, flowId?: string, response?: Promise<unknown>): Promise<void> {
    const { store, agents, admissionController, ledger } = this.worker;
    const { door, modelId } = profile;
    const agent = agents.find(profile.agent);
    // The user may have revoked it.
    if (!agent) return;
    const [inputTokens, outputTokens] = [varyCount(profile.inputTokens), varyCount(profile.outputTokens)];
    const tags = profile.servesCustomers ? { customer: pickRandomItem(CUSTOMERS) } : undefined;
    const request = { door, modelId, inputTokens, maxOutputTokens: 2 * profile.outputTokens, flowId, tags };
    const result = await admissionController.reserve(createDeclaredReservation(request, agent, new Map()));
    if (result.kind === "refused") return;

    await response;
    const usage = createTokenUsage(inputTokens, outputTokens, Math.round(inputTokens * profile.cachedShare));
    const costNanos = calculateCostNanos(ledger.findRateCard(result.call)!, usage);
    const responseSummary = { httpStatus: 200, durationMs: varyCount(600) + 12 * outputTokens };
    await store.write((transaction) =>
      ledger.settleCall(transaction, result.call, { usage, costNanos, estimated: false }, responseSummary),
    );
  }
}
