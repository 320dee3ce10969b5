import { randomUUID } from "node:crypto";
import fs from "node:fs";
import type { Home } from "../config/home";
import { openDatabaseFile, openReadOnlyFile } from "../db/connection";
import { DATABASE_ID_NAME, readDatabaseMarker, writeDatabaseMarker } from "../db/database-marker";
import { hasProcessExited } from "../db/lease-repository";
import { migratePostgres } from "../db/postgres-setup";
import { importPostgres, type PostgresConnection, withPostgresConnection } from "../db/postgres-transfer";
import type { Tables } from "../db/schema";
import { withSqliteFile } from "../db/sqlite-file";
import { type Clock, sleep } from "../lib/clock";
import { PurserError } from "../lib/errors";
import { sanitizeLine } from "../lib/text";
import { writeFileValue } from "./backup-repository";
import { writeCopy } from "./backup-tasks";
import {
  hasHistory,
  listOtherSessionIds,
  listWorkerRows,
  readDatabaseId,
  readLastCommitId,
} from "./restore-postgres-repository";
import { assertDatabaseClosed } from "./restore-sqlite";
import type { ReplacedDatabase, RestoreTarget } from "./restore-target";

export interface PostgresTargetDependencies {
  home: Home;
  url: string;
  clock: Clock;
  /** How long a worker's heartbeat must stay unchanged before that worker counts as dead. */
  heartbeatTimeoutMs: number;
}

type WorkerRow = Tables["workers"];

const POLL_INTERVAL_MS = 250;

const getHeartbeatKey = ({ id, heartbeatCount }: WorkerRow): string => `${id} ${heartbeatCount}`;

function createRunningError(workers: WorkerRow[], hint = ""): PurserError {
  const names = workers.map(({ hostName, pid }) => `${sanitizeLine(hostName)} (pid ${pid})`).join(", ");
  return new PurserError("conflict", `A worker is running on ${names}. Stop it on every machine, then restore.${hint}`);
}

export class PostgresTarget implements RestoreTarget {
  /** The last heartbeats of the workers that have been found dead. */
  private readonly deadHeartbeatKeys = new Set<string>();

  constructor(private readonly dependencies: PostgresTargetDependencies) {}

  async assertNoWorker(): Promise<void> {
    const { home, url } = this.dependencies;
    // During a move, a worker on the home's SQLite file would go on spending from a second budget.
    assertDatabaseClosed(home.databaseFile);
    await withPostgresConnection(url, (connection) => this.watchWorkers(connection));
  }

  async readDatabase(keptFile: string): Promise<ReplacedDatabase> {
    const { home, url, clock } = this.dependencies;
    await migratePostgres(url);
    // It is kept even if it does not verify, as a damaged SQLite file is.
    const snapshot = await writeCopy(
      { dialect: "postgres", url },
      { targetFile: keptFile, createdAt: clock.now() },
      (file) =>
        withSqliteFile(openReadOnlyFile(file), (copy) => ({
          databaseId: readDatabaseId(copy),
          lastCommitId: readLastCommitId(copy),
          isUsed: hasHistory(copy),
        })),
    );
    if (!snapshot.isUsed) fs.rmSync(keptFile);
    // This finds a worker that registered before the snapshot. `lastCommitId` reveals one that registers after it.
    await this.assertNoWorker();

    const marker = readDatabaseMarker(home);
    const markerId = marker?.dialect === "postgres" ? marker.databaseId : undefined;
    return {
      file: snapshot.isUsed ? keptFile : undefined,
      isMissing: !snapshot.isUsed && markerId !== undefined,
      async replaceWith(stagingFile) {
        const databaseId = await withSqliteFile(openDatabaseFile(stagingFile), async (staging) => {
          // The homes on other machines accept only the id that they have recorded.
          const knownId = (snapshot.isUsed ? snapshot.databaseId : undefined) ?? markerId ?? readDatabaseId(staging);
          const id = knownId ?? snapshot.databaseId ?? randomUUID();
          writeFileValue(staging, DATABASE_ID_NAME, id);
          await importPostgres(url, staging.db, snapshot.lastCommitId);
          return id;
        });
        writeDatabaseMarker(home, databaseId);
      },
    };
  }

  /** Resolves once every registered worker is known to be dead. A suspended worker has no heartbeat, but has a session. */
  private async watchWorkers(connection: PostgresConnection): Promise<void> {
    const { clock, heartbeatTimeoutMs } = this.dependencies;
    const listCandidates = async (): Promise<WorkerRow[]> =>
      (await listWorkerRows(connection)).filter(
        (row) =>
          !this.deadHeartbeatKeys.has(getHeartbeatKey(row)) &&
          !hasProcessExited({ pid: row.pid, pidNamespace: row.pidSpace }),
      );

    let workers = await listCandidates();
    const initialKeys = new Set(workers.map(getHeartbeatKey));
    const deadline = clock.monotonicNow() + heartbeatTimeoutMs;
    while (workers.length > 0 && clock.monotonicNow() < deadline) {
      // A session that is being closed is listed for a moment, so it must be seen twice.
      const earlierSessionIds = await listOtherSessionIds(connection);
      await sleep(clock, POLL_INTERVAL_MS);
      const sessionIds = (await listOtherSessionIds(connection)).filter((id) => earlierSessionIds.includes(id));
      workers = await listCandidates();
      if (workers.some((row) => !initialKeys.has(getHeartbeatKey(row)))) throw createRunningError(workers);
      if (workers.length === 0 || sessionIds.length === 0) continue;
      const hint = ` If that machine is down, end its sessions with pg_terminate_backend: ${sessionIds.join(", ")}.`;
      throw createRunningError(workers, hint);
    }
    for (const key of initialKeys) this.deadHeartbeatKeys.add(key);
  }
}
