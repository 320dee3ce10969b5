import type { Store } from "../db/store";
import type { AlertDeduplicator } from "../domain/alerts/alert-deduplicator";
import type { Outbox } from "../domain/alerts/outbox";
import type { BudgetWindows } from "../domain/spend/budget-windows";
import type { Clock } from "../lib/clock";
import { formatDate } from "../lib/time-zone";
import type { Summaries } from "./summaries/summaries";
import { getUnitStart } from "./summaries/time-range";

export interface MonthlyStatementDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  windows: BudgetWindows;
  summaries: Summaries;
}

/** Its state is the months whose statements are done, such as `2024-07`, newest first, separated by commas. */
const DEDUPLICATION_KEY = "statement";
const MAX_MISSED_MONTHS = 12;

/** Raises one `statement` alert for each month that has ended and had calls. */
export class MonthlyStatement {
  constructor(private readonly dependencies: MonthlyStatementDependencies) {}

  /** Sends last month's statement, after those of any months that the worker has missed. */
  async sendDue(): Promise<void> {
    const { store, clock, outbox, alertDeduplicator, windows, summaries } = this.dependencies;
    const [now, { timeZone }] = [clock.now(), windows];
    for (let offset = -MAX_MISSED_MONTHS; offset < 0; offset++) {
      const from = getUnitStart("month", now, timeZone, offset);
      const month = formatDate(from, timeZone).slice(0, 7);
      const doneMonths = this.listDoneMonths();
      if (doneMonths.includes(month) || (offset < -1 && !doneMonths.some((done) => done < month))) continue;

      const range = { from, to: getUnitStart("month", now, timeZone, offset + 1) };
      const { csv, ...sections } = await summaries.getStatement({ ...range, timeZone, grain: "total" });
      await store.write((transaction) => {
        if (this.listDoneMonths().includes(month)) return;
        const months = [month, ...this.listDoneMonths()].slice(0, 2 * MAX_MISSED_MONTHS);
        alertDeduplicator.claim(transaction, DEDUPLICATION_KEY, months.join());
        if (sections.spend.callCount === 0) return;
        const fields = { month, ...range, timezone: timeZone, ...sections };
        const document = { fileName: `purser-statement-${month}.csv`, content: csv };
        outbox.raise(transaction, { kind: "statement", fields }, { document });
      });
    }
  }

  private listDoneMonths(): string[] {
    return this.dependencies.alertDeduplicator.getState(DEDUPLICATION_KEY)?.split(",") ?? [];
  }
}
