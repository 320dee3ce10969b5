import path from "node:path";
import Database from "better-sqlite3";
import ts from "typescript";
import { expect, test } from "vitest";
import { toSnakeCase } from "../../src/db/driver";
import { FORMAT_VERSION } from "../../src/db/format-version";
import { FIRST_POSTGRES_FORMAT, MIGRATIONS, POSTGRES_MIGRATIONS } from "../../src/db/migrations";
import { createPostgresDatabase, postgresTest, sqliteTest } from "../support/database";
import { runPostgresSql } from "../support/postgres-server";

const SQLITE_TYPES = { bigint: "INTEGER", text: "TEXT", "double precision": "REAL" };

const querySqlite = (sql) => new Database(":memory:").exec(MIGRATIONS.join("")).prepare(sql).all();
const queryPostgres = async (sql) => runPostgresSql(await createPostgresDatabase(), sql);

const formatColumns = (columns) =>
  columns.map(({ table, name, type, nullable }) => `${table}.${name} ${type}${nullable ? " NULL" : ""}`).sort();

const listSqliteColumns = () =>
  querySqlite(`
    SELECT t.name AS "table", c.name, c.type, NOT (c."notnull" OR c.pk) AS nullable
    FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%'`);

/** The columns that the `Tables` interface declares. */
function listDeclaredColumns() {
  const file = path.join(__dirname, "../../src/db/schema.ts");
  const program = ts.createProgram([file], { strict: true, noResolve: true, noLib: true, types: [] });
  const checker = program.getTypeChecker();
  const declaration = program.getSourceFile(file).statements.find((node) => node.name?.text === "Tables");
  const listProperties = (type) => type.getProperties().map((symbol) => [symbol.name, checker.getTypeOfSymbol(symbol)]);
  return listProperties(checker.getTypeAtLocation(declaration)).flatMap(([table, rowType]) =>
    listProperties(rowType).map(([name, type]) => ({
      table: toSnakeCase(table),
      name: toSnakeCase(name),
      type: checker.typeToString(type).startsWith("string") ? "TEXT" : "number",
      nullable: checker.typeToString(type).endsWith("| null"),
    })),
  );
}

test("both databases have migrations up to the same format", () => {
  expect(FIRST_POSTGRES_FORMAT + POSTGRES_MIGRATIONS.length - 1).toBe(FORMAT_VERSION);
});

sqliteTest("the SQLite columns are those that schema.ts declares", () => {
  const columns = listSqliteColumns()
    .filter(({ table }) => table !== "change_feed")
    .map((column) => ({ ...column, type: column.type === "TEXT" ? "TEXT" : "number" }));
  expect(formatColumns(columns)).toEqual(formatColumns(listDeclaredColumns()));
});

postgresTest("the PostgreSQL columns are those of SQLite, and text has the C collation", async () => {
  const columns = await queryPostgres(`
    SELECT table_name AS table, column_name AS name, data_type, is_nullable = 'YES' AS nullable, collation_name
    FROM information_schema.columns WHERE table_schema = 'public' AND table_name <> 'format_version'`);

  expect(formatColumns(columns.map((column) => ({ ...column, type: SQLITE_TYPES[column.data_type] })))).toEqual(
    formatColumns(listSqliteColumns()),
  );
  expect(columns.filter((column) => column.data_type === "text" && column.collation_name !== "C")).toEqual([]);
});

postgresTest("PostgreSQL has each named index and primary key of SQLite", async () => {
  const indexes = await queryPostgres("SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'");
  const definitions = new Map(indexes.map(({ indexname, indexdef }) => [indexname, indexdef.replaceAll('"', "")]));

  for (const { name } of querySqlite("SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL"))
    expect([...definitions.keys()]).toContain(name);
  for (const { name, columns } of querySqlite(`
    SELECT t.name, group_concat(c.name, ', ' ORDER BY c.pk) AS columns
    FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.pk GROUP BY t.name`))
    expect(definitions.get(`${name}_pkey`), name).toContain(`(${columns})`);
});

postgresTest("the tables that are append-only on SQLite reject updates and deletes on PostgreSQL", async () => {
  const url = await createPostgresDatabase();
  const tables = querySqlite("SELECT DISTINCT tbl_name AS name FROM sqlite_schema WHERE type = 'trigger'");
  expect(tables.length).toBeGreaterThan(0);

  for (const { name } of tables) {
    const columns = listSqliteColumns().filter(({ table }) => table === name);
    const names = columns.map((column) => `"${column.name}"`);
    await runPostgresSql(url, `INSERT INTO ${name} (${names}) VALUES (${columns.map(() => "'1'")})`);
    for (const sql of [`UPDATE ${name} SET ${names[0]} = 2`, `DELETE FROM ${name}`])
      await expect(runPostgresSql(url, sql)).rejects.toThrow(`${name} is append-only`);
  }
});

test("FORMAT_VERSION is the number of migrations", () => {
  expect(FORMAT_VERSION).toBe(MIGRATIONS.length);
});
