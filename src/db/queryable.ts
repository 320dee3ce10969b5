import { TABLE_DEFINITIONS, type TableName, type Tables } from "./schema";
import type { RowIndex } from "./row-index";
import { Table } from "./table";

type IndexNames<Name extends TableName> = (typeof TABLE_DEFINITIONS)[Name] extends { indexes: infer Indexes }
  ? keyof Indexes & string
  : never;

export type MemoryTables = { [Name in TableName]: Table<Tables[Name], IndexNames<Name>> };

/** Synchronous reads of the rows in memory. It is a `Store` or a `Transaction`. */
export interface Queryable {
  readonly tables: MemoryTables;
}

export function createMemoryTables(onRequest: (index: RowIndex<object>) => void): MemoryTables {
  const entries = Object.entries(TABLE_DEFINITIONS).map(([name, definition]) => [
    name,
    new Table(name, definition, onRequest),
  ]);
  return Object.fromEntries(entries) as MemoryTables;
}

export const listTables = (tables: MemoryTables): Table<object>[] =>
  Object.values(tables) as unknown as Table<object>[];
