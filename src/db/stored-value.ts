import { memoizeByRow } from "./derived-values";
import type { Queryable } from "./queryable";
import type { Transaction } from "./transaction";

/** Parses the `json` column of a row once. The result is shared, so it must not be changed. */
export const parseJsonColumn = memoizeByRow(({ json }: { json: string }): unknown => JSON.parse(json));

export function readStoredValue<Value>({ tables }: Queryable, name: string): Value | undefined {
  const row = tables.storedValues.find(name);
  return row && (parseJsonColumn(row) as Value);
}

/** `undefined` deletes the value. */
export function writeStoredValue(transaction: Transaction, name: string, value: unknown): void {
  if (value === undefined) transaction.delete("storedValues", { name });
  else transaction.put("storedValues", { name, json: JSON.stringify(value) });
}

/** One named JSON value in the database. */
export class StoredValue<Value> {
  constructor(
    private readonly store: Queryable,
    private readonly name: string,
  ) {}

  get(): Value | undefined {
    return readStoredValue(this.store, this.name);
  }

  /** `undefined` deletes the value. */
  set(transaction: Transaction, value: Value | undefined): void {
    writeStoredValue(transaction, this.name, value);
  }
}
