import assert from "node:assert";
import type { Database } from "./database";
import type { Statement } from "./driver";
import type { MemoryTables, Queryable } from "./queryable";
import { LOAD_REQUIRED } from "./row-index";
import type { TableName, Tables } from "./schema";
import type { RowChange, Table } from "./table";

export type QueryFunction<Result> = (database: Database) => Promise<Result>;

/** The queries of one operation. Each result is kept until the operation has run to its end. */
export interface QueryState {
  results: unknown[];
  nextIndex: number;
  pending?: QueryFunction<unknown>;
}

type BufferedWrite = (RowChange & { table: Table<object> }) | { table: Table<object>; query: Statement };

/**
 * The writes of one batch. They change memory at once, and reach the database together. Only `Store` creates one,
 * and using it after it has ended throws.
 */
export class Transaction implements Queryable {
  /** The queries of the operation that is running. */
  queryState: QueryState = { results: [], nextIndex: 0 };
  private isOpen = true;
  private readonly writes: BufferedWrite[] = [];
  private sentWriteCount = 0;
  private readonly rollbackCallbacks: (() => void)[] = [];
  private readonly commitCallbacks: (() => void)[] = [];

  constructor(
    readonly tables: MemoryTables,
    private readonly isReadOnly: boolean,
  ) {}

  get hasWrites(): boolean {
    return this.writes.length > 0;
  }

  /** Inserts `row`, or replaces the row that has its primary key. */
  put<Name extends TableName>(name: Name, row: Tables[Name]): void {
    this.addChange(name, row, false);
  }

  /** `row` needs only its primary key and the columns by which the table is indexed. */
  delete<Name extends TableName>(name: Name, row: Partial<Tables[Name]>): void {
    this.addChange(name, row, true);
  }

  /** Ids are allocated under the write lock, so their order is the order of commits. */
  allocateId(name: TableName): number {
    const table = this.tables[name];
    this.onRollback(() => table.lastId--);
    return ++table.lastId;
  }

  /** Buffers a statement that changes rows of the table `name` that are not in memory. */
  execute(name: TableName, query: Statement): void {
    this.assertWritable();
    this.writes.push({ table: this.tables[name] as Table<object>, query });
  }

  /**
   * Returns the result of a query under the write lock. It sees the writes of earlier operations but not of this one,
   * and it costs a round trip, so a frequent operation looks rows up in `tables` instead.
   */
  query<Result>(runQuery: QueryFunction<Result>): Result {
    const state = this.queryState;
    if (state.nextIndex < state.results.length) return state.results[state.nextIndex++] as Result;
    state.pending = runQuery;
    throw LOAD_REQUIRED;
  }

  /** Runs `callback` once the current operation is on disk, and never if it is rolled back. */
  afterCommit(callback: () => void): void {
    this.assertOpen();
    this.commitCallbacks.push(callback);
  }

  /** Registers the inverse of a change to memory. It runs if the current operation is rolled back or must be rerun. */
  onRollback(callback: () => void): void {
    this.assertOpen();
    this.rollbackCallbacks.push(callback);
  }

  /** Runs `operation`, and reverts its changes if it throws. */
  runInSavepoint<Result>(operation: () => Result, { keepChanges = true } = {}): Result {
    const writeCount = this.writes.length;
    const rollbackCount = this.rollbackCallbacks.length;
    const commitCount = this.commitCallbacks.length;
    let isKept = false;
    try {
      const result = operation();
      isKept = keepChanges;
      return result;
    } finally {
      if (!isKept) {
        this.revertMemory(rollbackCount);
        this.writes.length = writeCount;
        this.commitCallbacks.length = commitCount;
      }
    }
  }

  /**
   * Calls `apply` for each item. If one needs a load, the rest run only to request their rows. Otherwise each item
   * could cost a round trip, and a rerun of all those before it.
   */
  applyToEach<Item>(items: readonly Item[], apply: (item: Item, index: number) => void): void {
    let isLoadRequired = false;
    for (const [index, item] of items.entries()) {
      try {
        apply(item, index);
      } catch (error) {
        // After an incomplete item, an error may be spurious. The rerun throws it again if it is not.
        if (!isLoadRequired && (error !== LOAD_REQUIRED || this.queryState.pending)) throw error;
        isLoadRequired = true;
      }
    }
    if (!isLoadRequired) return;
    // Queries are matched with their results by order, which an incomplete item has changed.
    this.queryState.pending = undefined;
    throw LOAD_REQUIRED;
  }

  /** Returns the result of `operation`, and discards its changes. */
  runAndRollBack<Result>(operation: () => Result): Result {
    return this.runInSavepoint(operation, { keepChanges: false });
  }

  /** Returns the statements of the writes that have not been sent. A table's row changes share its statements. */
  takeStatements(): Statement[] {
    const statements: Statement[] = [];
    const changesByTable = new Map<Table<object>, RowChange[]>();
    for (const write of this.writes.slice(this.sentWriteCount)) {
      const changes = changesByTable.get(write.table);
      if ("query" in write) {
        statements.push(...write.table.buildWriteStatements(changes ?? []), write.query);
        changesByTable.delete(write.table);
      } else if (changes) changes.push(write);
      else changesByTable.set(write.table, [write]);
    }
    for (const [table, changes] of changesByTable) statements.push(...table.buildWriteStatements(changes));
    this.sentWriteCount = this.writes.length;
    return statements;
  }

  /** The row changes of each table that has been written. */
  listChanges(): Map<Table<object>, RowChange[]> {
    const changesByTable = new Map<Table<object>, RowChange[]>();
    for (const write of this.writes) {
      if (!changesByTable.has(write.table)) changesByTable.set(write.table, []);
      if ("row" in write) changesByTable.get(write.table)!.push(write);
    }
    return changesByTable;
  }

  /** Returns the `afterCommit` callbacks, for the caller to run. */
  markCommitted(): readonly (() => void)[] {
    this.isOpen = false;
    return this.commitCallbacks;
  }

  markRolledBack(): void {
    this.revertMemory(0);
    this.isOpen = false;
  }

  private addChange(name: TableName, row: object, isDeleted: boolean): void {
    this.assertWritable();
    const table = this.tables[name] as Table<object>;
    table.applyToMemory(row, isDeleted, this.rollbackCallbacks);
    this.writes.push({ table, row, isDeleted });
  }

  private revertMemory(rollbackCount: number): void {
    for (const callback of this.rollbackCallbacks.splice(rollbackCount).reverse()) callback();
  }

  private assertOpen(): void {
    assert(this.isOpen, "The transaction has ended. A write operation must not use it asynchronously.");
  }

  private assertWritable(): void {
    this.assertOpen();
    assert(!this.isReadOnly, "An operation of store.read must not write.");
  }
}
