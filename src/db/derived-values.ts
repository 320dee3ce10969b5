// Values that are computed from rows in memory. They need no invalidation: a changed row is a new object.

/** Returns a function that converts each row once. */
export function memoizeByRow<TableRow extends object, Value>(
  convert: (row: TableRow) => Value,
): (row: TableRow) => Value {
  const values = new WeakMap<TableRow, Value>();
  return (row) => {
    let value = values.get(row);
    if (value === undefined && !values.has(row)) values.set(row, (value = convert(row)));
    return value as Value;
  };
}

/** Returns a function that computes a value from a whole table, again only after the table has changed in memory. */
export function memoizeByTable<Source extends { readonly revision: number }, Value>(
  compute: (table: Source) => Value,
): (table: Source) => Value {
  const entries = new WeakMap<Source, { revision: number; value: Value }>();
  return (table) => {
    let entry = entries.get(table);
    if (entry?.revision !== table.revision)
      entries.set(table, (entry = { revision: table.revision, value: compute(table) }));
    return entry.value;
  };
}
