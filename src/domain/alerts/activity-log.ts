import { listSecrets, type Settings } from "../../config/settings";
import { ACTIVITY_TYPES, type ActivityPage, type ActivityQuery, type ActivityType } from "../../contracts/activity";
import type { Store } from "../../db/store";
import { type Cancel, type Clock, DAY_MS, MINUTE_MS, SECOND_MS } from "../../lib/clock";
import { redactSecrets } from "../../lib/logger";
import { type ActivityRow, addActivityCounts, deleteActivityBefore, listActivity } from "./activity-repository";

export interface ActivityLogDependencies {
  store: Store;
  clock: Clock;
  settings: Settings;
}

export interface RefusalRecord {
  agent: string;
  /** Empty if the call named no configured door. */
  door: string;
  reason: string;
  message: string;
}

const RETENTION_MS = 90 * DAY_MS;
const FLUSH_DELAY_MS = 5 * SECOND_MS;
// Bounds a transaction's duration, and with it the latency of a queued freeze.
const BATCH_SIZE = 500;

const compareNewestFirst = (first: ActivityRow, second: ActivityRow): number =>
  second.at - first.at || (first.key < second.key ? 1 : -1);

const buildEntryId = ({ at, key }: ActivityRow): string => `${at}:${key}`;

const parseEntryId = (id: string): Pick<ActivityRow, "at" | "key"> => ({
  at: parseInt(id, 10),
  key: id.slice(id.indexOf(":") + 1),
});

/**
 * The last 90 days of alerts and refusals. The outbox adds the alerts. Refusals are counted in memory and written every
 * few seconds, as one row for each agent, door, reason and minute, so a flood of them costs almost no writes.
 */
export class ActivityLog {
  private readonly pendingRows = new Map<string, ActivityRow>();
  private cancelFlushTimer?: Cancel;

  constructor(private readonly dependencies: ActivityLogDependencies) {}

  recordRefusal({ agent, door, reason, message }: RefusalRecord): void {
    const { clock } = this.dependencies;
    const at = Math.floor(clock.now() / MINUTE_MS) * MINUTE_MS;
    const key = `${agent} ${door} ${reason}`;
    const row = { type: "refusal", at, key, kind: reason, agent, door, text: message, urgent: 0, eventCount: 1 };
    row.eventCount += this.pendingRows.get(buildEntryId(row))?.eventCount ?? 0;
    this.pendingRows.set(buildEntryId(row), row);
    this.cancelFlushTimer ??= clock.setTimer(FLUSH_DELAY_MS, () => void this.flush());
  }

  /** Writes the pending refusals. Never rejects: if storage fails, they are not recorded. */
  async flush(): Promise<void> {
    this.cancelFlushTimer?.();
    this.cancelFlushTimer = undefined;
    const rows = [...this.pendingRows.values()];
    this.pendingRows.clear();
    while (rows.length > 0) {
      const batch = rows.splice(0, BATCH_SIZE);
      await this.dependencies.store.tryWrite((transaction) => addActivityCounts(transaction, batch));
    }
  }

  async list(query: ActivityQuery): Promise<ActivityPage> {
    const { store, clock, settings } = this.dependencies;
    await this.flush();
    // The extra row shows whether there is a next page.
    const rowQuery = { ...query, from: Math.max(query.from ?? 0, clock.now() - RETENTION_MS), limit: query.limit + 1 };
    const cursor = query.before === undefined ? undefined : parseEntryId(query.before);
    const types = query.type ? [query.type] : ACTIVITY_TYPES;
    const rows = (await Promise.all(types.map((type) => listActivity(store.database, type, rowQuery, cursor)))).flat();

    const secrets = listSecrets(settings);
    const entries = rows
      .sort(compareNewestFirst)
      .slice(0, query.limit)
      .map((row) => ({
        id: buildEntryId(row),
        type: row.type as ActivityType,
        at: row.at,
        kind: row.kind,
        agent: row.agent || null,
        door: row.door || null,
        text: redactSecrets(row.text, secrets),
        urgent: row.urgent === 1,
        count: row.eventCount,
      }));
    return { entries, next: rows.length > entries.length ? entries.at(-1)!.id : null };
  }

  /** Deletes a batch of expired rows. Resolves with whether more may remain. */
  async prune(): Promise<boolean> {
    const { store, clock } = this.dependencies;
    const cutoffAt = clock.now() - RETENTION_MS;
    for (const type of ACTIVITY_TYPES) {
      if ((await listActivity(store.database, type, { to: cutoffAt, limit: 1 })).length === 0) continue;
      await store.write((transaction) => deleteActivityBefore(transaction, type, cutoffAt, BATCH_SIZE));
      return true;
    }
    return false;
  }
}
