import { TypedEvent } from "../lib/typed-event";
import { type BulkInsert, type BulkMatch, type Query, quoteName, type Row } from "./driver";
import { getRowKey, type KeyValue, RowIndex } from "./row-index";

export interface TableDefinition<Column extends string = string> {
  primaryKey: readonly Column[];
  /** The columns by which `find` and `list` look rows up. Default: the primary key. */
  groupBy?: readonly Column[];
  /** Further lookups by columns that never change. Unless the table is resident, they are loaded for one transaction. */
  indexes?: Readonly<Record<string, readonly Column[]>>;
  /** Those of a resident table's `indexes` that are looked up by the lower-case value of their one column. */
  caseInsensitiveIndexes?: readonly string[];
  /**
   * `resident`: every row is in memory. `transaction`: rows are loaded on demand, for one transaction. Otherwise, the
   * rows that match `residentWhere` are in memory, and others are cached after they have been loaded. With
   * `keepsWrites`, each written row is a whole group, and stays in memory.
   */
  cache: "resident" | "transaction" | { residentWhere: string; isResident(key: KeyValue): boolean; keepsWrites?: true };
  /** Its rows are inserted and never updated. */
  isAppendOnly?: true;
  /** The only columns that an update writes, which spares the indexes of the others. Default: all. */
  mutableColumns?: readonly Column[];
  /** The column whose values `Transaction.allocateId` generates. */
  idColumn?: Column;
  /** An SQL expression for the highest id ever generated, if rows that were deleted must not have their ids reused. */
  lastIdSql?: string;
  /** Other workers are told the primary keys of its changed rows, although its `cache` is `transaction`. */
  publishesKeys?: true;
  /** Further columns that `publishesKeys` includes. */
  publishedColumns?: readonly Column[];
}

export interface RowChange {
  /** Only the key columns of a deleted row are needed. */
  row: object;
  isDeleted: boolean;
}

interface InsertTemplate {
  columns: string[];
  head: string;
  tail: string;
}

/** How many groups of a partly resident table stay in memory between transactions. */
const MAX_CACHED_GROUPS = 10_000;

/** The in-memory part of one table, and the statements that load and write it. Rows must be treated as immutable. */
export class Table<TableRow extends object, IndexName extends string = never> extends RowIndex<TableRow> {
  /** Another process has changed these rows, or any of them if undefined. Unless cached, they have only published columns. */
  readonly onExternalChange = new TypedEvent<[changes: readonly RowChange[] | undefined]>();
  readonly indexes: Record<IndexName, RowIndex<TableRow>>;
  /** The highest id that has been allocated, if the table has an `idColumn`. */
  lastId = 0;
  private readonly secondaryIndexes: RowIndex<TableRow>[];
  private insertTemplate?: InsertTemplate;

  constructor(
    readonly name: string,
    readonly definition: TableDefinition,
    onRequest: (index: RowIndex<object>) => void,
  ) {
    const { primaryKey, groupBy = primaryKey, cache, indexes = {} } = definition;
    const isResident = typeof cache === "object" ? cache.isResident : (): boolean => cache === "resident";
    super({
      tableName: name,
      primaryKey,
      columns: groupBy,
      isResident,
      keepsWrites: typeof cache === "object" && cache.keepsWrites,
      onRequest,
    });
    const entries = Object.entries(indexes).map(([indexName, columns]) => [
      indexName,
      new RowIndex<TableRow>({
        tableName: name,
        primaryKey,
        columns,
        isResident: () => cache === "resident",
        ignoresCase: definition.caseInsensitiveIndexes?.includes(indexName),
        onRequest,
      }),
    ]);
    this.indexes = Object.fromEntries(entries) as Record<IndexName, RowIndex<TableRow>>;
    this.secondaryIndexes = Object.values(this.indexes);
  }

  override reset(rows: readonly TableRow[]): void {
    super.reset(rows);
    if (this.definition.cache === "resident") for (const index of this.secondaryIndexes) index.reset(rows);
  }

  /** Applies a change to every index, and adds each inverse to `rollbackCallbacks`. */
  applyToMemory(row: TableRow, isDeleted: boolean, rollbackCallbacks?: (() => void)[]): void {
    const revert = this.applyChange(row, isDeleted);
    if (revert) rollbackCallbacks?.push(revert);
    for (const index of this.secondaryIndexes) {
      const revertIndex = index.applyChange(row, isDeleted);
      if (revertIndex) rollbackCallbacks?.push(revertIndex);
    }
  }

  /** Drops what was loaded for one transaction. After a rollback, every loaded group may contain its writes. */
  endTransaction({ wasRolledBack }: { wasRolledBack: boolean }): void {
    this.evict(wasRolledBack || this.definition.cache === "transaction" ? 0 : MAX_CACHED_GROUPS);
    for (const index of this.secondaryIndexes) index.evict(0);
  }

  /** Undefined unless the table has resident rows. */
  buildResidentQuery(): Query | undefined {
    const { cache } = this.definition;
    if (cache === "transaction") return undefined;
    const condition = cache === "resident" ? "" : ` WHERE ${cache.residentWhere}`;
    return { sql: `SELECT * FROM ${quoteName(this.name)}${condition}`, parameters: [] };
  }

  /** Undefined unless the table generates ids. */
  buildLastIdQuery(): Query | undefined {
    const { idColumn, lastIdSql } = this.definition;
    if (idColumn === undefined) return undefined;
    const expression = lastIdSql ?? `(SELECT max(${quoteName(idColumn)}) FROM ${quoteName(this.name)})`;
    return { sql: `SELECT coalesce(${expression}, 0) AS last_id`, parameters: [] };
  }

  /** Keeps only the last change of each row. */
  coalesceChanges(changes: readonly RowChange[]): readonly RowChange[] {
    const { isAppendOnly, primaryKey } = this.definition;
    if (isAppendOnly || changes.length === 1) return changes;
    return [...new Map(changes.map((change) => [getRowKey(change.row, primaryKey), change])).values()];
  }

  buildWriteStatements(changes: readonly RowChange[]): (BulkInsert | BulkMatch)[] {
    const { primaryKey } = this.definition;
    const writtenRows: unknown[][] = [];
    const deletedKeys: unknown[][] = [];
    for (const { row, isDeleted } of this.coalesceChanges(changes)) {
      const columns = isDeleted ? primaryKey : this.getInsertTemplate(row).columns;
      (isDeleted ? deletedKeys : writtenRows).push(columns.map((column) => (row as Row)[column]));
    }
    const statements: (BulkInsert | BulkMatch)[] = [];
    if (deletedKeys.length > 0)
      statements.push({
        head: `DELETE FROM ${quoteName(this.name)}`,
        columns: primaryKey.map(quoteName),
        keys: deletedKeys,
      });
    if (writtenRows.length > 0)
      statements.push({ head: this.insertTemplate!.head, rows: writtenRows, tail: this.insertTemplate!.tail });
    return statements;
  }

  /** Every row has all of the table's columns, so the first one gives their names. */
  private getInsertTemplate(row: object): InsertTemplate {
    if (this.insertTemplate) return this.insertTemplate;
    const { primaryKey, isAppendOnly, mutableColumns } = this.definition;
    const columns = Object.keys(row);
    const assignments = (mutableColumns ?? columns.filter((column) => !primaryKey.includes(column)))
      .map(quoteName)
      .map((column) => `${column} = excluded.${column}`);
    const conflictClause =
      assignments.length > 0
        ? `ON CONFLICT (${primaryKey.map(quoteName).join()}) DO UPDATE SET ${assignments.join()}`
        : "ON CONFLICT DO NOTHING";
    return (this.insertTemplate = {
      columns,
      head: `INSERT INTO ${quoteName(this.name)} (${columns.map(quoteName).join()})`,
      tail: isAppendOnly ? "" : conflictClause,
    });
  }
}
