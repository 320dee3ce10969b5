import type { PricePoint } from "../../contracts/price-point";
import { memoizeByTable } from "../../db/derived-values";
import type { MemoryTables, Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import { parseJsonColumn } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import { compareCodeUnits } from "../../lib/text";

export interface ApprovedPrice {
  priceId: number;
  door: string;
  approvedAt: number;
  /** The time from which staleness is counted: `point.asOf`, or a later time at which a feed listed the same rates. */
  confirmedAt: number;
  /** Whether the approving plan allowed feeds to advance `confirmedAt`. */
  followsFeed: boolean;
  point: PricePoint;
}

export interface PriceAge {
  /** In lower case. */
  modelId: string;
  confirmedAt: number;
}

type CurrentPriceRow = Tables["currentPrices"];

function toApprovedPrice({ tables }: Queryable, row: CurrentPriceRow): ApprovedPrice {
  const { priceId, door, asOf, followsFeed } = row;
  const pointRow = tables.pricePoints.find(priceId)!;
  const point = parseJsonColumn(pointRow) as PricePoint;
  return { priceId, door, approvedAt: pointRow.approvedAt, confirmedAt: asOf, followsFeed: followsFeed === 1, point };
}

const sortCurrentRows = memoizeByTable((table: MemoryTables["currentPrices"]) =>
  table.listLoaded().sort((a, b) => compareCodeUnits(a.door, b.door) || compareCodeUnits(a.modelKey, b.modelKey)),
);

export function findCurrentPrice(queryable: Queryable, door: string, modelId: string): ApprovedPrice | undefined {
  const row = queryable.tables.currentPrices.find(door, modelId.toLowerCase());
  return row && toApprovedPrice(queryable, row);
}

/** Ordered by door and model. */
export function listCurrentPrices(queryable: Queryable): ApprovedPrice[] {
  return sortCurrentRows(queryable.tables.currentPrices).map((row) => toApprovedPrice(queryable, row));
}

export function hasCurrentPrice({ tables }: Queryable, door: string): boolean {
  return sortCurrentRows(tables.currentPrices).some((row) => row.door === door);
}

export function listPricesOlderThan({ tables }: Queryable, door: string, time: number): PriceAge[] {
  return sortCurrentRows(tables.currentPrices)
    .filter((row) => row.door === door && row.asOf < time)
    .map(({ modelKey, asOf }) => ({ modelId: modelKey, confirmedAt: asOf }))
    .sort((first, second) => first.confirmedAt - second.confirmedAt);
}

/** Returns the same object for each call, until its row leaves memory. A replaced price may have to be loaded. */
export function getPricePoint({ tables }: Queryable, priceId: number): PricePoint {
  return parseJsonColumn(tables.pricePoints.find(priceId)!) as PricePoint;
}

/** Stores `point` as the current price of its model. */
export function insertCurrentPrice(
  transaction: Transaction,
  door: string,
  point: PricePoint,
  now: number,
  followsFeed: boolean,
): void {
  const priceId = transaction.allocateId("pricePoints");
  const modelKey = point.modelId.toLowerCase();
  transaction.put("pricePoints", { id: priceId, door, approvedAt: now, json: JSON.stringify(point) });
  transaction.put("currentPrices", { door, modelKey, priceId, asOf: point.asOf, followsFeed: Number(followsFeed) });
}

/** Does nothing if `price` has been replaced, or does not follow a feed. */
export function updateConfirmationTime(transaction: Transaction, price: ApprovedPrice, confirmedAt: number): void {
  const row = transaction.tables.currentPrices.find(price.door, price.point.modelId.toLowerCase());
  if (row?.priceId === price.priceId && row.followsFeed === 1)
    transaction.put("currentPrices", { ...row, asOf: confirmedAt });
}
