import { INITIATIVE_TRACKER } from "../../contracts/common";
import { type Flow, isLive } from "../../contracts/flows/flow";
import type {
  DigestItem,
  Initiative,
  InitiativePatch,
  InitiativeStatus,
  NewInitiative,
  PhaseStatus,
} from "../../contracts/initiatives/initiative";
import { createValidationError, PurserError } from "../../lib/errors";
import { iterateWithYield } from "../../lib/iterate-with-yield";
import { sanitizeLine } from "../../lib/text";
import { ADMIN_CALLER, type Agents, type Caller } from "../auth/agents";
import type { FlowQuotas } from "../flows/flow-quotas";
import type { FlowStateMachine } from "../flows/flow-state-machine";
import type { FlowStore } from "../flows/flow-store";
import type { BudgetWindows } from "../spend/budget-windows";
import { findAttentionReason, parseTimestamp } from "./digest";
import { applyPatch, createAdvancePatch, createInitiative, createPhasePatch } from "./edits";
import { importInitiatives, type InitiativeImportDependencies } from "./import";
import { getStoredInitiative, InitiativeStore } from "./initiative-store";

export interface InitiativesDependencies extends InitiativeImportDependencies {
  windows: BudgetWindows;
  flowStateMachine: FlowStateMachine;
  flowQuotas: FlowQuotas;
  flowStore: FlowStore;
  agents: Agents;
}

/** Returns `latestFlow`, or throws `not_found` if it is undefined or a tombstone. An agent must be its owner. */
function requireInitiativeFlow(id: string, latestFlow: Flow | undefined, caller = ADMIN_CALLER): Flow {
  if (!caller.isAdmin && (!latestFlow || getStoredInitiative(latestFlow).owner !== caller.name))
    throw new PurserError(
      "forbidden",
      `${caller.name} is not the owner of an initiative with id "${sanitizeLine(id)}".`,
    );
  if (!latestFlow || getStoredInitiative(latestFlow)._removed)
    throw new PurserError("not_found", `No initiative found with id "${sanitizeLine(id)}".`);
  return latestFlow;
}

/** Multi-week projects with ordered phases. Each change is one transaction, and resolves after its commit. */
export class Initiatives {
  private readonly initiativeStore: InitiativeStore;

  constructor(private readonly dependencies: InitiativesDependencies) {
    const { store, flowStateMachine, flowQuotas } = dependencies;
    this.initiativeStore = new InitiativeStore(store, flowStateMachine, flowQuotas);
  }

  importFile(): Promise<void> {
    return importInitiatives(this.dependencies, this.initiativeStore);
  }

  /** In descending order of `lastTouchedAt`. */
  async list({ status }: { status?: InitiativeStatus } = {}): Promise<Initiative[]> {
    const { timeZone } = this.dependencies.windows;
    const candidates = this.initiativeStore.iterateLatest({ onlyLive: status === "active" });
    const matches: { initiative: Initiative; touchedAt: number }[] = [];
    for await (const initiative of candidates) {
      if (!initiative._removed && (status ?? initiative.status) === initiative.status)
        matches.push({ initiative, touchedAt: parseTimestamp(initiative.lastTouchedAt, timeZone) });
    }
    return matches.sort((left, right) => right.touchedAt - left.touchedAt).map(({ initiative }) => initiative);
  }

  /** Returns the active initiatives that require attention, each with its highest-priority reason. */
  async getDigest(): Promise<DigestItem[]> {
    const { clock, windows } = this.dependencies;
    const items: DigestItem[] = [];
    for await (const initiative of iterateWithYield(await this.list({ status: "active" }))) {
      const attentionReason = findAttentionReason(initiative, clock.now(), windows.timeZone);
      if (attentionReason) items.push({ initiativeId: initiative.id, title: initiative.title, ...attentionReason });
    }
    return items;
  }

  async get(id: string, caller = ADMIN_CALLER): Promise<Initiative> {
    return getStoredInitiative(requireInitiativeFlow(id, await this.initiativeStore.readLatestFlow(id), caller));
  }

  /** The id of an ended or removed initiative can be reused. */
  create(input: NewInitiative): Promise<Initiative> {
    return this.dependencies.store.write((transaction) => {
      const latestFlow = this.initiativeStore.findLatestFlow(transaction, input.id);
      if (latestFlow && isLive(latestFlow))
        throw new PurserError("conflict", `id: an active initiative with id "${input.id}" already exists.`);
      const initiative = createInitiative({ ...input, owner: this.resolveOwner(input.owner) }, this.getIsoTimestamp());
      this.initiativeStore.save(transaction, initiative, latestFlow);
      return initiative;
    });
  }

  update(id: string, patch: InitiativePatch & { id?: string }, caller = ADMIN_CALLER): Promise<Initiative> {
    if ((patch.id ?? id) !== id) return Promise.reject(createValidationError("id", "cannot be changed"));
    return this.patchInitiative(id, caller, (current) => {
      if (patch.owner === undefined || patch.owner?.toLowerCase() === current.owner?.toLowerCase())
        return { ...patch, owner: undefined };
      if (!caller.isAdmin) throw new PurserError("forbidden", "owner: changing it requires the admin token.");
      return { ...patch, owner: this.resolveOwner(patch.owner) };
    });
  }

  advance(id: string, caller = ADMIN_CALLER): Promise<Initiative> {
    return this.patchInitiative(id, caller, createAdvancePatch);
  }

  setPhase(id: string, phaseId: string, status: PhaseStatus, caller = ADMIN_CALLER): Promise<Initiative> {
    return this.patchInitiative(id, caller, (current) => createPhasePatch(current, phaseId, status));
  }

  /** Resolves with the initiative as it was before the removal. */
  remove(id: string): Promise<Initiative> {
    return this.dependencies.store.write((transaction) => {
      const flow = requireInitiativeFlow(id, this.initiativeStore.findLatestFlow(transaction, id));
      const initiative = getStoredInitiative(flow);
      this.initiativeStore.save(transaction, { ...initiative, _removed: true }, flow);
      return initiative;
    });
  }

  private resolveOwner(owner: string | null | undefined): string | null | undefined {
    const name = owner && this.dependencies.agents.findCanonicalName(owner);
    if (owner && !name) throw createValidationError("owner", `no agent found with name "${owner}"`);
    return name;
  }

  private patchInitiative(
    id: string,
    caller: Caller,
    createPatch: (current: Initiative) => InitiativePatch,
  ): Promise<Initiative> {
    const { store, agents, flowQuotas, flowStore } = this.dependencies;
    const { storageMeter } = flowStore;
    return store.write((transaction) => {
      agents.assertValid(caller);
      const flow = requireInitiativeFlow(id, this.initiativeStore.findLatestFlow(transaction, id), caller);
      const current = getStoredInitiative(flow);
      const updated = applyPatch(current, createPatch(current), this.getIsoTimestamp());
      const previousBytes = storageMeter.getUsedBytes(INITIATIVE_TRACKER);
      this.initiativeStore.save(transaction, updated, flow);
      if (caller.isAdmin) return updated;

      // An owner's edits count in its own storage quota, so that its loop cannot exhaust that of all initiatives.
      flowQuotas.admitRepeatableChange(caller.name);
      const addedBytes = storageMeter.getUsedBytes(INITIATIVE_TRACKER) - previousBytes;
      storageMeter.addBytes(transaction, INITIATIVE_TRACKER, -addedBytes);
      storageMeter.addBytes(transaction, caller.name, addedBytes);
      flowQuotas.reportStorageUsage(transaction, caller.name);
      return updated;
    });
  }

  private getIsoTimestamp(): string {
    return new Date(this.dependencies.clock.now()).toISOString();
  }
}
