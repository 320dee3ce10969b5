// The SQL expressions by which calls and rollups are filtered and grouped.
import { sql } from "kysely";
import { type Dimension, DIMENSIONS, findTagKey } from "../../contracts/summaries";
import type { Database } from "../../db/database";
import { type CallFilter, type Groupings, isCaseSensitive, type TimeRange } from "./query";
import type { SqlFragment } from "./rollup-repository";

// The rollup tables and `calls` use the same column names.
const DIMENSION_COLUMNS: Record<Dimension, string> = {
  door: "door",
  model: "model_id",
  key: "key_ref",
  agent: "agent",
  flow: "flow_id",
};

/** Equals SQL's `lower`, which changes only ASCII letters in SQLite and in PostgreSQL's "C" collation. */
const toAsciiLowerCase = (text: string): string => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

const buildDimensionName = (dimension: Dimension): SqlFragment =>
  sql.raw(`coalesce(${DIMENSION_COLUMNS[dimension]}, '')`);

/** The value of a call's tag, or an empty string. */
export function buildTagValue({ dialect }: Database, key: string): SqlFragment {
  return dialect === "sqlite"
    ? sql`coalesce(calls.tags ->> ${`$."${key}"`}, '')`
    : sql`coalesce(calls.tags::json ->> ${key}, '')`;
}

/** Builds a condition on a call or a rollup. It ignores `filter.tag`. */
export function buildDimensionCondition(filter: CallFilter = {}): SqlFragment {
  const conditions = DIMENSIONS.flatMap((dimension) => {
    const [column, name] = [buildDimensionName(dimension), filter[dimension]];
    if (name === undefined) return [];
    return isCaseSensitive(dimension) ? sql`${column} = ${name}` : sql`lower(${column}) = ${toAsciiLowerCase(name)}`;
  });
  return conditions.length > 0 ? sql.join(conditions, sql` AND `) : sql`true`;
}

export function buildCallCondition(database: Database, filter: CallFilter = {}): SqlFragment {
  const tagConditions = (filter.tag ?? []).map(([key, value]) => sql`${buildTagValue(database, key)} = ${value}`);
  return sql.join([buildDimensionCondition(filter), ...tagConditions], sql` AND `);
}

/** Builds the two result columns `name` and `then_name`. Each is empty if its grouping is not set. */
export function buildNameColumns({ by, thenBy }: Groupings, buildTagName: (key: string) => SqlFragment): SqlFragment {
  return sql.join(
    [by, thenBy].map((grouping) => {
      if (!grouping) return sql`''`;
      const key = findTagKey(grouping);
      return key === undefined ? buildDimensionName(grouping as Dimension) : buildTagName(key);
    }),
  );
}

/** Builds a binary search for the index of the range that contains `timeColumn`. */
export function buildRangeIndex(ranges: TimeRange[], timeColumn: "admitted_at" | "starts_at"): SqlFragment {
  const buildSearch = (low: number, high: number): string => {
    if (low >= high) return String(low);
    const middle = (low + high) >>> 1;
    return `CASE WHEN ${timeColumn} < ${ranges[middle]!.to} THEN ${buildSearch(low, middle)} ELSE ${buildSearch(middle + 1, high)} END`;
  };
  return sql.raw(buildSearch(0, ranges.length - 1));
}
