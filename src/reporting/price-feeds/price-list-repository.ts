import type { Queryable } from "../../db/queryable";
import { parseJsonColumn } from "../../db/stored-value";
import type { Transaction } from "../../db/transaction";
import type { PriceList } from "./parse-price-list";

export interface StoredPriceList extends PriceList {
  asOf: number;
}

/** Returns the same object until the list is replaced. */
export function findPriceList({ tables }: Queryable, sourceId: string): StoredPriceList | undefined {
  const row = tables.priceLists.find(sourceId);
  return row && (parseJsonColumn(row) as StoredPriceList);
}

export function hasPriceList({ tables }: Queryable, sourceId: string): boolean {
  return tables.priceLists.find(sourceId) !== undefined;
}

export function savePriceList(transaction: Transaction, sourceId: string, list: StoredPriceList): void {
  transaction.put("priceLists", { source: sourceId, json: JSON.stringify(list) });
}

export function deletePriceListsExcept(transaction: Transaction, sourceIds: string[]): void {
  for (const { source } of transaction.tables.priceLists.listLoaded())
    if (!sourceIds.includes(source)) transaction.delete("priceLists", { source });
}
