import { TypedEvent } from "../lib/typed-event";
import { ChangeFeed } from "./change-feed";
import type { Database } from "./database";
import type { Dialect, Driver, Query, Row, RowLoad, TransactionMode } from "./driver";
import { createMemoryTables, listTables, type MemoryTables } from "./queryable";
import { LOAD_REQUIRED, type RowIndex } from "./row-index";
import type { TableName } from "./schema";
import type { Table } from "./table";
import { type QueryState, Transaction } from "./transaction";

/** It must be synchronous. It is rerun if it reads something that must be loaded, so its only effects must be revertible. */
export type Operation<Result> = (transaction: Transaction) => Result;

export interface BatchItem {
  operation: Operation<unknown>;
  /** Calls `prefetch` for the rows that `operation` will read, so that the round trip that takes the lock loads them. */
  prefetch?: () => void;
  /** Set once the operation has run to its end. */
  outcome?: { value: unknown } | { error: unknown };
}

// It bounds how long a batch holds the write lock, and with it the latency of a queued freeze.
const MAX_DECISION_MS = 15;
/** An operation that needs more loads than this reads something different on each run. */
const MAX_LOADS_PER_BATCH = 1000;

/** Loads Kysely on first use, since the commands that must start quickly read only from memory. */
export function loadDatabase(dialect: Dialect, runQuery: (query: Query) => Promise<Row[]>): Database {
  // eslint-disable-next-line @typescript-eslint/no-var-requires
  const { createDatabase } = require("#built/src/db/database") as typeof import("./database");
  return createDatabase(dialect, runQuery);
}

/** Runs one batch of operations in three steps: load what they need, decide in memory, and write once. */
export class BatchRunner {
  /** Another process has committed to these tables, or to any if undefined. Memory already includes its changes. */
  readonly onExternalChange = new TypedEvent<[tableNames: ReadonlySet<TableName> | undefined]>();
  /** The last chance to write in this transaction. */
  readonly onBeforeCommit = new TypedEvent<[transaction: Transaction]>();
  readonly tables: MemoryTables;
  private readonly tableList: Table<object>[];
  private readonly feed: ChangeFeed;
  private readonly requestedIndexes = new Set<RowIndex<object>>();
  private lockedDatabase?: Database;
  private queryingTransaction?: Transaction;

  constructor(private readonly driver: Driver) {
    this.tables = createMemoryTables((index) => this.requestedIndexes.add(index));
    this.tableList = listTables(this.tables);
    this.feed = new ChangeFeed(this.tables, driver.dialect);
  }

  /** Whether memory may lack a commit of another process. */
  get mayBeStale(): boolean {
    return this.feed.needsReload || this.driver.mayHaveExternalCommits();
  }

  /** Brings memory up to date without a lock. */
  async synchronize(): Promise<void> {
    try {
      if (!this.feed.needsReload) await this.applyFeed("poll");
    } catch (error) {
      await this.driver.rollBack();
      throw error;
    }
    if (this.feed.needsReload) await this.runBatch([], "snapshot");
  }

  /**
   * Sets the `outcome` of each item that it had time for, and resolves after the commit with the callbacks to run.
   * If it rejects, memory has been reverted.
   */
  async runBatch(
    items: readonly BatchItem[],
    mode: Exclude<TransactionMode, "poll">,
  ): Promise<{ callbacks: readonly (() => void)[]; hasWrites: boolean }> {
    const { driver, feed } = this;
    const transaction = new Transaction(this.tables, mode === "snapshot");
    let wasRolledBack = false;
    try {
      if (driver.dialect === "postgres") for (const item of items) item.prefetch?.();
      await this.applyFeed(mode, this.takeLoads());
      if (feed.needsReload) await this.reloadTables();
      if (driver.dialect === "sqlite") {
        // Its loads need no round trip, but loading first saves running each operation twice.
        for (const item of items) item.prefetch?.();
        if (this.requestedIndexes.size > 0) await this.loadRequestedRows(transaction);
      }
      await this.runOperations(transaction, items);
      if (mode === "write") this.onBeforeCommit.emit(transaction);
      const { statements, position } = feed.prepareAppend(transaction);
      await driver.commit(transaction.takeStatements().concat(statements));
      feed.advance(position);
      return { callbacks: transaction.markCommitted(), hasWrites: transaction.hasWrites };
    } catch (error) {
      wasRolledBack = transaction.hasWrites;
      transaction.markRolledBack();
      if (wasRolledBack) feed.recordFailedCommit();
      for (const item of items) item.outcome = undefined;
      await driver.rollBack();
      throw error;
    } finally {
      for (const table of this.tableList) table.endTransaction({ wasRolledBack });
      // An operation that fails after a prefetch leaves requests, which would otherwise accumulate until the next load.
      this.takeLoads();
    }
  }

  private async applyFeed(mode: TransactionMode, loads?: readonly RowLoad[]): Promise<void> {
    const rows = await this.driver.begin(mode, this.feed.buildQuery(), loads);
    const changesByTable = rows && this.feed.applyRows(rows);
    if (!changesByTable?.size) return;
    for (const [table, changes] of changesByTable) table.onExternalChange.emit(changes);
    this.onExternalChange.emit(new Set([...changesByTable.keys()].map(({ name }) => name as TableName)));
  }

  private async reloadTables(): Promise<void> {
    await this.driver.assertSameDatabase();
    const { queries, applyResults } = this.feed.prepareReload();
    applyResults(await this.driver.run(queries));
    for (const table of this.tableList) table.onExternalChange.emit(undefined);
    this.onExternalChange.emit(undefined);
  }

  /** Operations that need rows from the database are set aside, and rerun after one load that serves them all. */
  private async runOperations(transaction: Transaction, items: readonly BatchItem[]): Promise<void> {
    let deadline = performance.now() + MAX_DECISION_MS;
    let loadCount = 0;
    let pendingItems = items;
    while (pendingItems.length > 0) {
      const suspendedItems: BatchItem[] = [];
      for (const item of pendingItems) {
        const queryState: QueryState = { results: [], nextIndex: 0 };
        this.tryOperation(transaction, item, queryState);
        // A query's result is valid only until another operation writes, so this operation keeps its turn.
        while (!item.outcome && (queryState.pending || queryState.results.length > 0)) {
          await this.loadForOperation(transaction, queryState);
          if (++loadCount > MAX_LOADS_PER_BATCH) item.outcome = { error: LOAD_REQUIRED };
          else this.tryOperation(transaction, item, queryState);
        }
        if (!item.outcome) suspendedItems.push(item);
        if (performance.now() <= deadline) continue;
        if (item.outcome) return;
        break;
      }
      if (suspendedItems.length === 0) return;
      const loadStartedAt = performance.now();
      await this.loadRequestedRows(transaction);
      // The reruns get time even if the first runs took all of it. Otherwise each batch would finish one operation.
      deadline = performance.now() + Math.max(deadline - loadStartedAt, MAX_DECISION_MS / 2);
      if (++loadCount > MAX_LOADS_PER_BATCH)
        for (const item of suspendedItems.splice(0)) item.outcome = { error: LOAD_REQUIRED };
      pendingItems = suspendedItems;
    }
  }

  private tryOperation(transaction: Transaction, item: BatchItem, queryState: QueryState): void {
    queryState.nextIndex = 0;
    transaction.queryState = queryState;
    try {
      item.outcome = { value: transaction.runInSavepoint(() => item.operation(transaction)) };
    } catch (error) {
      if (error !== LOAD_REQUIRED) item.outcome = { error };
    }
  }

  private async loadForOperation(transaction: Transaction, queryState: QueryState): Promise<void> {
    const { pending } = queryState;
    if (this.requestedIndexes.size > 0) await this.loadRequestedRows(transaction);
    if (!pending) return;
    queryState.pending = undefined;
    this.queryingTransaction = transaction;
    // A query shares its round trip with the writes that it must see.
    this.lockedDatabase ??= loadDatabase(
      this.driver.dialect,
      async (query) => (await this.driver.run([...this.queryingTransaction!.takeStatements(), query])).at(-1)!,
    );
    queryState.results.push(await pending(this.lockedDatabase));
  }

  private takeLoads(): RowLoad[] {
    const loads = [...this.requestedIndexes].map((index) => index.takeRequests());
    this.requestedIndexes.clear();
    return loads;
  }

  /** The writes so far are sent first, in the same round trip, so that the loaded rows include them. */
  private async loadRequestedRows(transaction: Transaction): Promise<void> {
    const requests = this.takeLoads();
    const writes = transaction.takeStatements();
    if (writes.length + requests.length === 0) return;
    const results = await this.driver.run([...writes, ...requests.map(({ statement }) => statement)]);
    requests.forEach(({ addRows }, index) => addRows(results[writes.length + index]!));
  }
}
