import type { Settings } from "../../config/settings";
import type { DoorReconciliation } from "../../contracts/reconciliation";
import type { Transaction } from "../../db/transaction";
import type { AlertDeduplicator } from "../../domain/alerts/alert-deduplicator";
import { buildGroupKey } from "../../domain/alerts/deduplication-repository";
import type { Outbox } from "../../domain/alerts/outbox";
import { buildCorrectionPlan } from "../../domain/alerts/templates/billing-templates";
import type { Doors } from "../../domain/spend/doors";
import { DAY_MS } from "../../lib/clock";
import { getErrorMessage, PurserError } from "../../lib/errors";
import type { Health } from "../../lib/health";
import { toUsd } from "../../lib/money";
import type { TaskProcess } from "../../lib/task-process";
import { getUtcDay } from "../../providers/billing-api";
import { BillingClient } from "../../providers/billing-client";
import type { Summaries } from "../summaries/summaries";
import { type BillingAccount, type BillingAccountGroups, groupDoorsByAccount } from "./billing-accounts";
import { type BillComparison, compareBills } from "./compare-bills";
import { CorrectionFinder, type CorrectionFinderDependencies, type LookupRequest } from "./correction-finder";
import {
  deleteAccountStatesExcept,
  findFirstPriceApprovalTime,
  getAccountState,
  updateAccountState,
} from "./reconciliation-repository";

export interface ReconciliationDependencies extends CorrectionFinderDependencies {
  health: Health;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  doors: Doors;
  settings: CorrectionFinderDependencies["settings"] & Pick<Settings, "keys">;
}

type AccountView = Omit<DoorReconciliation, "door" | "sharedWith">;

// Keeps a whole month in the comparison until its invoice has arrived.
const COMPARED_DAY_COUNT = 40;

const getDeduplicationGroup = (accountId: string): string => `over-billed ${accountId}`;

const createUnreconciledView = (reason: string): AccountView => ({
  status: "not reconciled",
  reason,
  days: [],
  corrections: [],
});

const toDayAmounts = ({
  day,
  billedNanos,
  bookedNanos,
}: BillComparison): { day: string; billedUsd: number; bookedUsd: number } => ({
  day,
  billedUsd: toUsd(billedNanos),
  bookedUsd: toUsd(bookedNanos),
});

/** Compares the ledger with the providers' cost reports. It never changes a booking: only a plan does. */
export class Reconciliation {
  private readonly correctionFinder: CorrectionFinder;
  private pendingRun?: Promise<string[]>;
  private abortController = new AbortController();

  constructor(
    private readonly dependencies: ReconciliationDependencies,
    taskProcess: TaskProcess,
    private readonly summaries: Summaries,
  ) {
    this.correctionFinder = new CorrectionFinder(dependencies, taskProcess);
  }

  /** Whether any door, live or not, has a key for its provider's billing API. */
  get hasKeys(): boolean {
    const { doors, settings } = this.dependencies;
    return groupDoorsByAccount(doors.list(), settings.keys).accounts.length > 0;
  }

  /** Reconciles every account, and resolves with a message for each that failed. Concurrent callers share one run. */
  run(): Promise<string[]> {
    return (this.pendingRun ??= this.reconcileAllAccounts().finally(() => (this.pendingRun = undefined)));
  }

  stop(): void {
    this.abortController.abort();
    this.abortController = new AbortController();
  }

  /** Compares the stored bills with the current ledger, without calling a provider. */
  async getView(): Promise<DoorReconciliation[]> {
    const { accounts, unreconciledDoors } = this.listAccounts();
    const views: DoorReconciliation[] = unreconciledDoors.map(({ door, reason }) => ({
      door,
      ...createUnreconciledView(reason),
    }));
    for (const account of accounts) {
      const accountView = await this.getAccountView(account);
      for (const door of account.doorNames)
        views.push({ door, ...accountView, sharedWith: account.doorNames.filter((other) => other !== door) });
    }
    return views.sort((a, b) => a.door.localeCompare(b.door));
  }

  private async getAccountView({ id, doorNames, provider }: BillingAccount): Promise<AccountView> {
    const { store } = this.dependencies;
    const { checkedAt, error, bills, lookups } = getAccountState(store, id);
    if (checkedAt === undefined) return createUnreconciledView(error ?? "it has not been checked yet");

    const comparisons = await compareBills(store, this.summaries, bills, doorNames);
    const days = comparisons.map((comparison) => ({
      ...toDayAmounts(comparison),
      overBilled: comparison.excessNanos > 0n,
    }));
    const corrections = await store.read(() => this.correctionFinder.listCorrections(lookups.known));
    const sumUsd = (field: "billedNanos" | "bookedNanos"): number =>
      toUsd(comparisons.reduce((sum, comparison) => sum + comparison[field], 0n));
    return {
      status: days.some(({ overBilled }) => overBilled) ? "over-billed" : error ? "not reconciled" : "reconciled",
      reason: error,
      checkedAt,
      billedUsd: sumUsd("billedNanos"),
      bookedUsd: sumUsd("bookedNanos"),
      days,
      corrections,
      correctionPlan:
        corrections.length > 0 ? buildCorrectionPlan({ providerName: provider.displayName, corrections }) : undefined,
    };
  }

  /** Includes every paid door that has ever been live, since a disabled door can still be on this month's bill. */
  private listAccounts(): BillingAccountGroups {
    const { doors, settings } = this.dependencies;
    const paidDoors = doors.list().filter(({ free, machineId }) => !free && machineId !== null);
    return groupDoorsByAccount(paidDoors, settings.keys);
  }

  private async reconcileAllAccounts(): Promise<string[]> {
    const { store, health, alertDeduplicator } = this.dependencies;
    const { signal } = this.abortController;
    const { accounts } = this.listAccounts();
    const failures: string[] = [];
    for (const account of accounts) {
      try {
        await this.reconcileAccount(account, signal);
      } catch (error) {
        if (signal.aborted) throw error;
        if (!(error instanceof PurserError)) health.reportUnexpectedError(error, "Reconciliation failed");
        const message = getErrorMessage(error);
        failures.push(`${account.doorNames.join(" and ")}: ${message}`);
        await store.write((transaction) => updateAccountState(transaction, account.id, { error: message }));
      }
    }
    const accountIds = accounts.map(({ id }) => id);
    await store.write((transaction) => {
      for (const deletedId of deleteAccountStatesExcept(transaction, accountIds))
        alertDeduplicator.resetGroup(transaction, getDeduplicationGroup(deletedId));
    });
    return failures;
  }

  private async reconcileAccount(account: BillingAccount, signal: AbortSignal): Promise<void> {
    const { store, clock } = this.dependencies;
    const { id, api, baseUrl, key, doorNames } = account;
    const client = new BillingClient(baseUrl, api.createHeaders?.(key) ?? { authorization: `Bearer ${key}` }, signal);
    const previousState = getAccountState(store, id);
    const now = clock.now();
    // No call can be admitted before a price is approved, so earlier bills are not compared.
    const firstDayStart = getUtcDay(
      Math.min(now, (await findFirstPriceApprovalTime(store.database, doorNames)) ?? now),
    ).from;
    const { to } = getUtcDay(now);
    const from = Math.max(firstDayStart, to - COMPARED_DAY_COUNT * DAY_MS);

    const fetchedBills = await api.fetchBills(client, {
      period: { from, to },
      now,
      previousBills: previousState.bills,
    });
    const bills = fetchedBills.filter((bill) => bill.from >= from && bill.from < to);
    const comparisons = await compareBills(store, this.summaries, bills, doorNames);
    await store.write((transaction) => {
      updateAccountState(transaction, id, { checkedAt: now, error: undefined, bills });
      this.raiseOverBilledAlert(transaction, account, comparisons, firstDayStart);
    });

    const fetchCostUsd = api.fetchCallCostUsd?.bind(api, client);
    if (fetchCostUsd)
      await this.offerCorrections(account, {
        previousState: previousState.lookups,
        doorNames,
        since: from,
        fetchCostUsd,
      });
  }

  /** Alerts for each day whose excess is new, or has doubled since its last alert. */
  private raiseOverBilledAlert(
    transaction: Transaction,
    { id, provider, api, doorNames }: BillingAccount,
    comparisons: BillComparison[],
    firstDayStart: number,
  ): void {
    const { outbox, alertDeduplicator } = this.dependencies;
    const group = getDeduplicationGroup(id);
    const getDayKey = ({ bill }: BillComparison): string => buildGroupKey(group, String(bill.from));
    alertDeduplicator.resetGroup(transaction, group, comparisons.map(getDayKey));

    const days = comparisons
      .filter((comparison) => {
        const key = getDayKey(comparison);
        const excessUsd = toUsd(comparison.excessNanos);
        const alertedUsd = Number(alertDeduplicator.getState(key) ?? 0);
        return (
          excessUsd > 0 && excessUsd >= 2 * alertedUsd && alertDeduplicator.claim(transaction, key, String(excessUsd))
        );
      })
      .map((comparison) => ({ ...toDayAmounts(comparison), isFirstDay: comparison.bill.from === firstDayStart }));
    if (days.length === 0) return;
    outbox.raise(transaction, {
      kind: "over-billed",
      fields: { providerName: provider.displayName, accountScope: api.accountScope, doors: doorNames, days },
    });
  }

  private async offerCorrections({ id, provider }: BillingAccount, request: LookupRequest): Promise<void> {
    const { store, outbox } = this.dependencies;
    const lookups = await this.correctionFinder.lookUpCosts(request);
    await store.write((transaction) => {
      // Another worker may have offered some since `request.previousState` was read.
      const offeredCallIds = new Set(getAccountState(transaction, id).lookups.known.map(({ callId }) => callId));
      updateAccountState(transaction, id, { lookups });
      // A call with exact usage is often billed below its approved price. That cannot exceed a cap, so it raises no alert.
      const corrections = this.correctionFinder
        .listCorrections(lookups.known.filter(({ callId }) => !offeredCallIds.has(callId)))
        .filter(({ estimated, bookedUsd, trueUsd }) => estimated || trueUsd > bookedUsd);
      if (corrections.length > 0)
        outbox.raise(transaction, {
          kind: "correction-offer",
          fields: { providerName: provider.displayName, corrections },
        });
    });
  }
}
