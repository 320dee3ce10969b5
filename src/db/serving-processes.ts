import { convertOpenError } from "./connection";
import type { Dialect } from "./driver";
import { connectToDatabase, type DatabaseAddress } from "./snapshot";

export interface ServingProcess {
  pid: number;
  pidNamespace: string;
  url: string;
}

// On SQLite only the lease holder serves, and its database may still have format 1, which has no `workers` table.
const SERVING_PROCESSES_SQL: Record<Dialect, string> = {
  sqlite: "SELECT pid, pid_space AS pid_namespace, url FROM lease WHERE pid IS NOT NULL AND url IS NOT NULL",
  postgres: `SELECT pid, pid_space AS pid_namespace, url FROM workers WHERE url IS NOT NULL
             ORDER BY state <> 'listening', heartbeat_at DESC`,
};

/** It neither migrates the database nor loads its tables. It rejects with `bad_database` if they cannot be read. */
export async function readServingProcesses(address: DatabaseAddress): Promise<ServingProcess[]> {
  try {
    const connection = await connectToDatabase(address);
    const rows = await connection
      .query({ sql: SERVING_PROCESSES_SQL[address.dialect], parameters: [] })
      .finally(() => connection.close());
    return rows as unknown as ServingProcess[];
  } catch (error) {
    if (address.dialect === "sqlite") throw convertOpenError(address.file, error);
    throw (await import("./postgres-setup")).convertPostgresError(address.url, error);
  }
}
