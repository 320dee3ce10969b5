// Runs in the task process, since the query can scan many bookings.
import type { DatabaseAddress } from "../../db/snapshot";
import { readReportSnapshot } from "../summaries/report-connection";
import {
  type CorrectionCandidateBatch,
  type CorrectionCandidateQuery,
  findCorrectionCandidates,
} from "./reconciliation-repository";

export function readCandidates(
  address: DatabaseAddress,
  query: CorrectionCandidateQuery,
): Promise<CorrectionCandidateBatch> {
  return readReportSnapshot(address, (database) => findCorrectionCandidates(database, query));
}
