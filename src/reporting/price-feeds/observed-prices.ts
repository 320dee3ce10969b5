import type { Settings } from "../../config/settings";
import type { PricePoint } from "../../contracts/price-point";
import { memoizeByRow } from "../../db/derived-values";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Door, Doors } from "../../domain/spend/doors";
import { hashSecret } from "../../lib/secrets";
import { resolveProvider } from "../../providers/registry";
import type { DoorsByProvider } from "./parse-price-list";
import { deletePriceListsExcept, findPriceList, savePriceList, type StoredPriceList } from "./price-list-repository";
import type { PriceFeed, PriceListFormat } from "./public-feeds";

export interface ObservedPricesDependencies {
  store: Store;
  doors: Doors;
  settings: Pick<Settings, "priceFeeds">;
}

export interface ObservedPrice {
  point: PricePoint;
  source: PriceListFormat;
}

/** One list's prices for one provider. Keys are lower case. */
interface PriceIndex {
  byModelId: Map<string, ObservedPrice>;
  byAlias: Map<string, ObservedPrice>;
}

// A provider's own list takes precedence over a third party's.
const FORMATS_BY_PRECEDENCE = ["openrouter", "litellm"] as const satisfies PriceListFormat[];

/** Hashes `url`, which may contain a token that must not reach the database or its backups. */
export const getFeedSourceId = memoizeByRow(({ format, url }: PriceFeed): string => `${format} ${hashSecret(url)}`);
export const getImportSourceId = (format: PriceListFormat): string => `${format} import`;

const getIndexesByProvider = memoizeByRow((list: StoredPriceList): Map<string, PriceIndex> => {
  const indexesByProvider = new Map<string, PriceIndex>();
  for (const [provider, models] of list.byProvider) {
    const index: PriceIndex = { byModelId: new Map(), byAlias: new Map() };
    for (const { point, alias } of models) {
      const price = { point: { ...point, asOf: list.asOf }, source: list.format };
      index.byModelId.set(point.modelId.toLowerCase(), price);
      if (alias && !index.byAlias.has(alias.toLowerCase())) index.byAlias.set(alias.toLowerCase(), price);
    }
    indexesByProvider.set(provider, index);
  }
  return indexesByProvider;
});

const getPriceListName = memoizeByRow((door: Door): string => resolveProvider(door).priceListName);

function listMatches(indexes: PriceIndex[], modelId: string): ObservedPrice[] {
  const key = modelId.toLowerCase();
  return [
    ...indexes.flatMap(({ byModelId }) => byModelId.get(key) ?? []),
    ...indexes.flatMap(({ byAlias }) => byAlias.get(key) ?? []),
  ];
}

/** Prices from feeds and imported files. Admission never reads them. */
export class ObservedPrices {
  constructor(private readonly dependencies: ObservedPricesDependencies) {}

  groupDoorsByProvider(): DoorsByProvider {
    const doorsByProvider: DoorsByProvider = new Map();
    for (const door of this.dependencies.doors.list()) {
      const priceListName = getPriceListName(door);
      doorsByProvider.set(priceListName, [...(doorsByProvider.get(priceListName) ?? []), door.name]);
    }
    return doorsByProvider;
  }

  /** Matches `modelId` against ids, then aliases, ignoring case. */
  find(door: string, modelId: string): ObservedPrice | undefined {
    return listMatches(this.listIndexes(door), modelId)[0];
  }

  /** Like `find`, but returns the match of every feed, and none from an imported file. */
  listFeedPrices(door: string, modelId: string): ObservedPrice[] {
    return listMatches(this.listIndexes(door, { includesImports: false }), modelId);
  }

  /** Sorted by model id. */
  listByDoor(door: string): ObservedPrice[] {
    const prices = new Map([...this.listIndexes(door)].reverse().flatMap(({ byModelId }) => [...byModelId]));
    return [...prices.keys()].sort().map((key) => prices.get(key)!);
  }

  /** Also deletes an imported list of the same format, and the lists of feeds that are no longer configured. */
  replaceList(transaction: Transaction, sourceId: string, list: StoredPriceList): void {
    deletePriceListsExcept(transaction, [
      ...this.dependencies.settings.priceFeeds.map(getFeedSourceId),
      ...FORMATS_BY_PRECEDENCE.filter((format) => format !== list.format).map(getImportSourceId),
    ]);
    savePriceList(transaction, sourceId, list);
  }

  /** In order of precedence. That ignores `asOf`, so an outage of one feed does not switch its models to another. */
  private listIndexes(doorName: string, { includesImports = true } = {}): PriceIndex[] {
    const { store, doors, settings } = this.dependencies;
    const door = doors.find(doorName);
    if (!door) return [];
    const indexes: PriceIndex[] = [];
    for (const format of FORMATS_BY_PRECEDENCE) {
      const sourceIds = settings.priceFeeds.filter((feed) => feed.format === format).map(getFeedSourceId);
      if (includesImports) sourceIds.unshift(getImportSourceId(format));
      for (const sourceId of sourceIds) {
        const list = findPriceList(store, sourceId);
        const index = list && getIndexesByProvider(list).get(getPriceListName(door));
        if (index) indexes.push(index);
      }
    }
    return indexes;
  }
}
