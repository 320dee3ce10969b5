import { isSameWhenStored, quoteName, type Row, type RowLoad, toStoredValue } from "./driver";

export type KeyValue = string | number;

/** Thrown through an operation that has read something that is not in memory. The store loads it and reruns the operation. */
export const LOAD_REQUIRED = new Error("This read needs the database. Make it inside store.read or store.write.");

const NO_ROWS: readonly never[] = [];

/** Each of several values is prefixed with its length, so that no two lists have the same key. */
function encodeKey(values: readonly unknown[]): KeyValue {
  if (values.length === 1) return toStoredValue(values[0] as KeyValue);
  let key = "";
  for (const value of values) {
    const text = toStoredValue(String(value));
    key += `${text.length}:${text}`;
  }
  return key;
}

export const getRowKey = (row: object, columns: readonly string[]): KeyValue =>
  columns.length === 1
    ? toStoredValue((row as Row)[columns[0]!] as KeyValue)
    : encodeKey(columns.map((column) => (row as Row)[column]));

export interface RowIndexOptions {
  tableName: string;
  primaryKey: readonly string[];
  /** The columns whose values identify a group of rows. They must never change. */
  columns: readonly string[];
  /** Whether the group with this key is always in memory, so that its absence means that it has no rows. */
  isResident(key: KeyValue): boolean;
  /** Whether a row that is written to a group that is not in memory is the whole of that group. */
  keepsWrites?: boolean;
  /** Whether groups are keyed by the lower-case value of their one column. Lookups must then be in lower case. */
  ignoresCase?: boolean;
  /** Called when a group has been requested. */
  onRequest(index: RowIndex<object>): void;
}

/** The rows of one table that are in memory, grouped by some of their columns. */
export class RowIndex<TableRow extends object> {
  /** Changes whenever the rows in memory do. */
  revision = 0;
  private readonly groups = new Map<KeyValue, readonly TableRow[]>();
  /** The loaded groups that are not resident, oldest first. */
  private readonly evictableKeys = new Set<KeyValue>();
  private readonly requestedKeys = new Map<KeyValue, readonly KeyValue[]>();

  constructor(private readonly options: RowIndexOptions) {}

  /** Throws `LOAD_REQUIRED` if the group is not in memory. */
  list(...keyValues: KeyValue[]): readonly TableRow[] {
    const rows = this.groups.get(encodeKey(keyValues));
    if (rows) return rows;
    if (this.prefetch(...keyValues)) throw LOAD_REQUIRED;
    return NO_ROWS;
  }

  find(...keyValues: KeyValue[]): TableRow | undefined {
    return this.list(...keyValues)[0];
  }

  /** The number of groups in memory. */
  get groupCount(): number {
    return this.groups.size;
  }

  /** Every row in memory, which for a resident table is every row. */
  listLoaded(): TableRow[] {
    const loadedRows: TableRow[] = [];
    for (const rows of this.groups.values()) for (const row of rows) loadedRows.push(row);
    return loadedRows;
  }

  /** The key of every group in memory. A resident group is there only if it has rows. */
  listKeys(): Iterable<KeyValue> {
    return this.groups.keys();
  }

  /** Adds a group to the next load, so that several reads share one round trip. Returns whether it must be loaded. */
  prefetch(...keyValues: KeyValue[]): boolean {
    const key = encodeKey(keyValues);
    if (this.groups.has(key) || this.options.isResident(key)) return false;
    this.requestedKeys.set(key, keyValues);
    this.options.onRequest(this);
    return true;
  }

  /** Records that the group of a newly generated key has no rows, which saves loading it. */
  markEmpty(...keyValues: KeyValue[]): void {
    this.addGroup(encodeKey(keyValues), NO_ROWS);
  }

  /** Returns the load of the requested groups. */
  takeRequests(): RowLoad {
    const { tableName, columns } = this.options;
    const requests = [...this.requestedKeys];
    this.requestedKeys.clear();
    return {
      statement: {
        head: `SELECT * FROM ${quoteName(tableName)}`,
        columns: columns.map(quoteName),
        keys: requests.map(([, keyValues]) => keyValues),
      },
      addRows: (rows) => {
        for (const [key] of requests) this.addGroup(key, NO_ROWS);
        for (const row of rows) this.applyChange(row as TableRow, false);
      },
    };
  }

  /** Replaces everything in memory with `rows`, none of which is evicted. */
  reset(rows: readonly TableRow[]): void {
    this.revision++;
    this.groups.clear();
    this.evictableKeys.clear();
    for (const row of rows) {
      const key = this.getGroupKey(row);
      this.groups.set(key, [...(this.groups.get(key) ?? NO_ROWS), row]);
    }
  }

  /** Writes or deletes `row` if its group is in memory. Returns the inverse. */
  applyChange(row: TableRow, isDeleted: boolean): (() => void) | undefined {
    const { primaryKey, isResident, keepsWrites } = this.options;
    const { groups } = this;
    const key = this.getGroupKey(row);
    const previousRows = groups.get(key);
    if (!previousRows && !keepsWrites && !isResident(key)) return undefined;
    const isOtherRow = (other: TableRow): boolean =>
      primaryKey.some((column) => !isSameWhenStored((other as Row)[column], (row as Row)[column]));
    const rows = previousRows?.filter(isOtherRow) ?? [];
    if (!isDeleted) rows.push(row);
    if (rows.length === 0 && isResident(key)) groups.delete(key);
    else groups.set(key, rows);
    this.revision++;
    return () => {
      this.revision++;
      if (previousRows) groups.set(key, previousRows);
      else groups.delete(key);
    };
  }

  /** Drops the oldest groups that are not resident, until `maxCount` remain. */
  evict(maxCount: number): void {
    if (this.evictableKeys.size <= maxCount) return;
    for (const key of this.evictableKeys) {
      if (this.evictableKeys.size <= maxCount) break;
      this.evictableKeys.delete(key);
      this.groups.delete(key);
    }
  }

  private getGroupKey(row: TableRow): KeyValue {
    const key = getRowKey(row, this.options.columns);
    return this.options.ignoresCase ? (key as string).toLowerCase() : key;
  }

  private addGroup(key: KeyValue, rows: readonly TableRow[]): void {
    if (this.groups.has(key)) return;
    this.groups.set(key, rows);
    this.evictableKeys.add(key);
  }
}
