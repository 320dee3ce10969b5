import { memoizeByRow } from "../../db/derived-values";
import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import type { CostExcess } from "../pricing/cost-estimate";

export interface SignatureRecord {
  isVerified: boolean;
  excess: CostExcess;
  /** When a call last exceeded its bound, or 0. */
  exceededAt: number;
}

/** At most one call with the same `signature` or the same `group` is open as a trial. */
export interface Trial {
  signature: string;
  group: string;
}

const parseSignatureRow = memoizeByRow(
  (row: Tables["signatures"]): SignatureRecord => ({
    isVerified: Boolean(row.verified),
    exceededAt: row.exceededAt,
    excess: {
      inputTokens: row.excessInputTokens,
      outputTokens: row.excessOutputTokens,
      rateMultiplier: row.rateMultiplier,
      feeNanos: Number(row.excessFeeNanos),
    },
  }),
);

export function findSignature({ tables }: Queryable, signature: string): SignatureRecord | undefined {
  const row = tables.signatures.find(signature);
  return row && parseSignatureRow(row);
}

export function replaceSignature(
  transaction: Transaction,
  signature: string,
  { isVerified, exceededAt, excess }: SignatureRecord,
  now: number,
): void {
  transaction.put("signatures", {
    signature,
    verified: Number(isVerified),
    updatedAt: now,
    exceededAt,
    excessInputTokens: excess.inputTokens,
    excessOutputTokens: excess.outputTokens,
    rateMultiplier: excess.rateMultiplier,
    excessFeeNanos: BigInt(Math.ceil(excess.feeNanos)),
  });
}

/** Keeps the `maxCount` signatures that were most recently exceeded or updated. */
export function deleteOldSignatures(transaction: Transaction, maxCount: number): void {
  const { signatures } = transaction.tables;
  if (signatures.groupCount <= maxCount) return;
  const newestFirst = signatures.listLoaded().sort((a, b) => b.exceededAt - a.exceededAt || b.updatedAt - a.updatedAt);
  for (const row of newestFirst.slice(maxCount)) transaction.delete("signatures", row);
}

/** Returns the signature of an open trial that conflicts with `trial`. */
export function findOpenTrial({ tables }: Queryable, { signature, group }: Trial): string | undefined {
  const hold = tables.openHolds
    .listLoaded()
    .find(({ trialSignature, trialGroup }) => trialSignature === signature || trialGroup === group);
  return hold?.trialSignature ?? undefined;
}
