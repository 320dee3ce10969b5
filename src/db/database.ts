import {
  CamelCasePlugin,
  type CompiledQuery,
  type DatabaseConnection,
  DummyDriver,
  Kysely,
  type KyselyPlugin,
  type QueryResult,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from "kysely";
import type { Dialect, Query, Row } from "./driver";
import type { Tables } from "./schema";

/**
 * Builds and runs queries that are valid in both dialects. Names are camel case, except within `sql` fragments. A
 * result column whose name ends in `Nanos` is a bigint, and every other integer is a number.
 */
export type Database = Kysely<Tables> & { readonly dialect: Dialect };

/** Sends each query to a function. Kysely's own transactions are not used. */
class FunctionDriver extends DummyDriver {
  constructor(private readonly runQuery: (query: Query) => Promise<Row[]>) {
    super();
  }

  override async acquireConnection(): Promise<DatabaseConnection> {
    const connection = await super.acquireConnection();
    connection.executeQuery = async <Result>(query: CompiledQuery): Promise<QueryResult<Result>> => ({
      rows: (await this.runQuery(query)) as Result[],
    });
    return connection;
  }
}

export function createDatabase(dialect: Dialect, runQuery: (query: Query) => Promise<Row[]>): Database {
  const camelCasePlugin = new CamelCasePlugin();
  // The drivers return camel-case rows, so only the query is converted.
  const namePlugin: KyselyPlugin = {
    transformQuery: (query) => camelCasePlugin.transformQuery(query),
    transformResult: async ({ result }) => result,
  };
  const kysely = new Kysely<Tables>({
    plugins: [namePlugin],
    // SQLite's compiler writes standard SQL with `?` placeholders, which is what both drivers take.
    dialect: {
      createDriver: () => new FunctionDriver(runQuery),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createAdapter: () => new SqliteAdapter(),
      createIntrospector: (database) => new SqliteIntrospector(database),
    },
  });
  return Object.assign(kysely, { dialect });
}
