// Runs in the task process.
import type { CapPreview } from "../../contracts/cap-preview";
import type { DatabaseAddress } from "../../db/snapshot";
import type { AdjustmentOptions } from "./adjustments";
import { type CallSearch, searchCallIds } from "./call-search-repository";
import type { ReportQuery } from "./query";
import { buildCapPreview, type CapPreviewRequest } from "./cap-preview";
import { readReportSnapshot } from "./report-connection";
import type { IdRange } from "./rollup-repository";
import { buildStatement, type Statement } from "./statement";
import { buildSummary, type Summary, type SummaryQuery } from "./summary";
import { buildSummaryView } from "./summary-view";
import { buildTagSegments, type TagSegment } from "./tag-rollup-repository";

export function readStatement(
  address: DatabaseAddress,
  query: ReportQuery,
  options?: AdjustmentOptions,
): Promise<Statement> {
  return readReportSnapshot(address, (database) => buildStatement(database, query, options));
}

export function readCallIds(address: DatabaseAddress, search: CallSearch): Promise<number[]> {
  return readReportSnapshot(address, (database) => searchCallIds(database, search));
}

export function readTagSegments(
  address: DatabaseAddress,
  bookingIds: IdRange,
  firstSegmentId: number,
): Promise<TagSegment[]> {
  return readReportSnapshot(address, (database) => buildTagSegments(database, bookingIds, firstSegmentId));
}

export function readSummary(
  address: DatabaseAddress,
  query: SummaryQuery,
  options?: AdjustmentOptions,
): Promise<Summary> {
  return readReportSnapshot(address, (database) => buildSummary(database, query, options));
}

export function readCapPreview(
  address: DatabaseAddress,
  request: CapPreviewRequest,
  calendar: { now: number; timeZone: string },
): Promise<CapPreview> {
  return readReportSnapshot(address, (database) => buildCapPreview(database, request, calendar));
}

/** Serializes here, since cloning or stringifying many rows would block the worker's event loop. */
export async function readSummaryJson(
  address: DatabaseAddress,
  query: SummaryQuery,
  options?: AdjustmentOptions,
): Promise<Buffer> {
  return Buffer.from(JSON.stringify(buildSummaryView(query, await readSummary(address, query, options))));
}
