// Runs in the task process, which holds the cursor of each open export.
import type { DatabaseAddress } from "../../db/snapshot";
import { PurserError } from "../../lib/errors";
import { type ExportQuery, generateCallsCsv, generateGroupsCsv } from "./csv-export";
import { ReportConnection } from "./report-connection";

export type ExportRowKind = "calls" | "groups";

const pagesByExportId = new Map<string, AsyncGenerator<string, void>>();

async function* generatePages(
  address: DatabaseAddress,
  query: ExportQuery,
  rowKind: ExportRowKind,
): AsyncGenerator<string, void> {
  const connection = ReportConnection.acquire(address);
  try {
    yield* (rowKind === "calls" ? generateCallsCsv : generateGroupsCsv)(connection, query);
  } finally {
    await connection.release();
  }
}

export function openExport(
  exportId: string,
  address: DatabaseAddress,
  query: ExportQuery,
  rowKind: ExportRowKind,
): void {
  pagesByExportId.set(exportId, generatePages(address, query, rowKind));
}

/** Returns undefined after the last page. */
export async function readExportPage(exportId: string): Promise<Uint8Array | undefined> {
  const pages = pagesByExportId.get(exportId);
  if (!pages) throw new PurserError("unavailable", "The export was interrupted, because its task process restarted.");
  const page = await pages.next();
  return page.done ? undefined : Buffer.from(page.value);
}

export async function closeExport(exportId: string): Promise<void> {
  const pages = pagesByExportId.get(exportId);
  pagesByExportId.delete(exportId);
  await pages?.return();
}
