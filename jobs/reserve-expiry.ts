import type { Ledger } from "../src/domain/spend/ledger";
import type { Job } from "./job";

export interface ReserveExpiryJobDependencies {
  ledger: Ledger;
}

// Bounds the transaction's duration, and with it the latency of a queued freeze.
const BATCH_SIZE = 200;

export function createReserveExpiryJob({ ledger }: ReserveExpiryJobDependencies): Job {
  return {
    name: "reserveExpiry",
    defaultSchedule: "* * * * *",
    runsAtStart: true,
    run: async () => ({ hasMore: (await ledger.bookExpiredHolds({ limit: BATCH_SIZE })) === BATCH_SIZE }),
  };
}
