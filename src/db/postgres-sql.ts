// Statements are sent as text with their values inlined, since only the simple query protocol runs several in one
// round trip. SQL text never contains users' text, so every `?` in it is a placeholder.
import type { FieldDef } from "pg";
import { isNanosColumn, type Row, type Statement, toCamelCase, toStoredValue } from "./driver";

// PostgreSQL cannot store NUL in text, so it is stored as this non-character followed by "0".
const ESCAPE = "\uffff";
const NUMERIC_TYPE_IDS = new Set([20, 1700]);

function formatLiteral(value: unknown): string {
  if (value === null || value === undefined) return "NULL";
  if (typeof value === "string") {
    const text = toStoredValue(value).replace(/['\\\0\uffff]/g, (character) =>
      character === "\0" ? `${ESCAPE}0` : character + character,
    );
    return `E'${text}'`;
  }
  if (typeof value === "bigint" || Number.isFinite(value)) return (value as number) < 0 ? `(${value})` : String(value);
  throw new TypeError(`A value of type ${typeof value} cannot be stored: ${String(value)}`);
}

const formatTuples = (tuples: readonly (readonly unknown[])[]): string =>
  tuples.map((values) => `(${values.map(formatLiteral).join()})`).join();

export function formatStatement(statement: Statement): string {
  if ("keys" in statement)
    return `${statement.head} WHERE (${statement.columns.join()}) IN (${formatTuples(statement.keys)})`;
  if ("rows" in statement) return `${statement.head} VALUES ${formatTuples(statement.rows)} ${statement.tail}`;
  let index = 0;
  return statement.sql.replace(/\?/g, () => formatLiteral(statement.parameters[index++]));
}

function parseValue(value: unknown, isNumeric: boolean, isNanos: boolean): unknown {
  if (value === null) return null;
  if (isNanos) return BigInt(value as string | number);
  if (isNumeric) return Number(value);
  if (typeof value !== "string" || !value.includes(ESCAPE)) return value;
  return value.replace(/\uffff([0\uffff])/g, (_, next: string) => (next === "0" ? "\0" : ESCAPE));
}

/** Converts a result in array mode to the rows that SQLite would return. */
export function parseRows({ fields, rows }: { fields: FieldDef[]; rows: unknown[][] }): Row[] {
  const columns = fields.map(({ name, dataTypeID }) => ({
    name: toCamelCase(name),
    isNumeric: NUMERIC_TYPE_IDS.has(dataTypeID),
    isNanos: isNanosColumn(name),
  }));
  return rows.map((values) => {
    const row: Row = {};
    columns.forEach(
      ({ name, isNumeric, isNanos }, index) => (row[name] = parseValue(values[index], isNumeric, isNanos)),
    );
    return row;
  });
}
