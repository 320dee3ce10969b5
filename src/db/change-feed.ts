import { randomUUID } from "node:crypto";
import { SECOND_MS } from "../lib/clock";
import { type Dialect, isNanosColumn, type Query, type Row } from "./driver";
import { listTables, type MemoryTables } from "./queryable";
import type { TableName } from "./schema";
import type { RowChange, Table } from "./table";
import type { Transaction } from "./transaction";

/** What one commit changed, by table. A table that is not cached has no `changes`, unless it publishes its keys. */
type FeedEntry = Partial<Record<TableName, { lastId: number; changes: RowChange[] }>>;

interface FeedRow {
  version: number;
  commitId: string;
  /** Null for a gap: its writer's later commits are not in the feed. */
  json: string | null;
}

export interface FeedPosition {
  version: number;
  commitId: string;
  isGap: boolean;
}

/** A process that is further behind than this reloads its tables instead. */
const MAX_ENTRIES_READ = 256;
const TRIM_INTERVAL = 64;
/** A process that has had an SQLite file to itself for this long stops writing entries. */
const QUIET_PERIOD_MS = 5 * SECOND_MS;

const LAST_ENTRY_QUERY: Query = {
  sql: "SELECT version, commit_id, CASE WHEN json IS NULL THEN NULL ELSE '' END AS json FROM change_feed ORDER BY version DESC LIMIT 1",
  parameters: [],
};

function serializeEntry(transaction: Transaction): string {
  const entry: FeedEntry = {};
  for (const [table, changes] of transaction.listChanges()) {
    const { cache, publishesKeys, primaryKey, publishedColumns = [] } = table.definition;
    const pickKey = (row: object): Row =>
      Object.fromEntries([...primaryKey, ...publishedColumns].map((column) => [column, (row as Row)[column]]));
    const publishedChanges = cache !== "transaction" || publishesKeys ? table.coalesceChanges(changes) : [];
    entry[table.name as TableName] = {
      lastId: table.lastId,
      changes: publishedChanges.map(({ row, isDeleted }) => ({
        row: cache === "transaction" ? pickKey(row) : row,
        isDeleted,
      })),
    };
  }
  return JSON.stringify(entry, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
}

function applyChanges(table: Table<object>, changes: RowChange[]): void {
  if (table.definition.cache === "transaction" || changes.length === 0) return;
  const nanosColumns = Object.keys(changes.find(({ isDeleted }) => !isDeleted)?.row ?? {}).filter(isNanosColumn);
  for (const { row, isDeleted } of changes) {
    if (!isDeleted) for (const column of nanosColumns) (row as Row)[column] = BigInt((row as Row)[column] as string);
    table.applyToMemory(row, isDeleted);
  }
}

/**
 * Keeps the tables in memory equal to the database when several processes write it. Each commit appends the rows that
 * it changed, and each transaction starts by applying the entries that it has not seen. A process that cannot prove
 * that it has seen every commit reloads its tables, so the feed is only ever an optimisation.
 */
export class ChangeFeed {
  /** Undefined if the tables must be reloaded. */
  private position?: FeedPosition;
  private lastExternalCommitAt = performance.now();

  constructor(
    private readonly tables: MemoryTables,
    private readonly dialect: Dialect,
  ) {}

  get needsReload(): boolean {
    return this.position === undefined;
  }

  /** It also selects the last entry that has been seen, which shows whether the database has been replaced since. */
  buildQuery(): Query {
    const version = this.position?.version ?? Number.MAX_SAFE_INTEGER;
    return {
      sql: `SELECT version, commit_id, CASE WHEN version > ? THEN json END AS json
            FROM change_feed WHERE version >= ? ORDER BY version LIMIT ${MAX_ENTRIES_READ}`,
      parameters: [version, version],
    };
  }

  /** Applies the result of `buildQuery`, and returns the changes by table. Afterwards, `needsReload` may be set. */
  applyRows(rows: Row[]): Map<Table<object>, RowChange[]> {
    const [seenRow, ...newRows] = rows as unknown as FeedRow[];
    const changesByTable = new Map<Table<object>, RowChange[]>();
    this.lastExternalCommitAt = performance.now();
    const isComplete =
      this.position?.isGap === false &&
      seenRow?.commitId === this.position.commitId &&
      rows.length < MAX_ENTRIES_READ &&
      newRows.every(({ json }) => json !== null) &&
      // SQLite returns rows only after another connection's commit, so that commit must be among them.
      (newRows.length > 0 || this.dialect !== "sqlite");
    if (!isComplete) this.position = undefined;

    for (const { version, commitId, json } of isComplete ? newRows : []) {
      for (const [name, { lastId, changes }] of Object.entries(JSON.parse(json!) as FeedEntry)) {
        const table = this.tables[name as TableName] as Table<object>;
        table.lastId = Math.max(table.lastId, lastId);
        applyChanges(table, changes);
        changesByTable.set(table, changesByTable.get(table)?.concat(changes) ?? changes);
      }
      this.position = { version, commitId, isGap: false };
    }
    return changesByTable;
  }

  /** Returns the queries that reload every table from one snapshot, and the function that takes their results. */
  prepareReload(): { queries: Query[]; applyResults(results: Row[][]): void } {
    const steps: [Query, (rows: Row[]) => void][] = [];
    for (const table of listTables(this.tables)) {
      const [residentQuery, lastIdQuery] = [table.buildResidentQuery(), table.buildLastIdQuery()];
      if (residentQuery) steps.push([residentQuery, (rows) => table.reset(rows)]);
      if (lastIdQuery) steps.push([lastIdQuery, ([row]) => (table.lastId = row!.lastId as number)]);
    }
    steps.push([
      LAST_ENTRY_QUERY,
      ([row]) => {
        const { version, commitId, json } = row as unknown as FeedRow;
        this.position = { version, commitId, isGap: json === null };
      },
    ]);
    return {
      queries: steps.map(([query]) => query),
      applyResults: (results) => steps.forEach(([, applyRows], index) => applyRows(results[index]!)),
    };
  }

  /** Returns the statements that append the entry of `transaction`, and the position to `advance` to after its commit. */
  prepareAppend(transaction: Transaction): { statements: Query[]; position: FeedPosition } {
    const previous = this.position!;
    const isAlone = this.dialect === "sqlite" && performance.now() - this.lastExternalCommitAt > QUIET_PERIOD_MS;
    if (!transaction.hasWrites || (isAlone && previous.isGap)) return { statements: [], position: previous };

    const position = { version: previous.version + 1, commitId: randomUUID(), isGap: isAlone };
    const parameters = [position.version, position.commitId, isAlone ? null : serializeEntry(transaction)];
    const statements: Query[] = [
      { sql: "INSERT INTO change_feed (version, commit_id, json) VALUES (?, ?, ?)", parameters },
    ];
    if (isAlone || position.version % TRIM_INTERVAL === 0) {
      const firstVersion = position.version - (isAlone ? 0 : MAX_ENTRIES_READ);
      statements.push({ sql: "DELETE FROM change_feed WHERE version < ?", parameters: [firstVersion] });
    }
    return { statements, position };
  }

  advance(position: FeedPosition): void {
    this.position = position;
  }

  /** A failed commit may have succeeded. PostgreSQL's next read of the feed shows that, but SQLite's skips own commits. */
  recordFailedCommit(): void {
    if (this.dialect === "sqlite") this.position = undefined;
  }
}
