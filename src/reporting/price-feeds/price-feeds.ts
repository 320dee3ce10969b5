import type { Settings } from "../../config/settings";
import type { PriceListCounts, PriceRefreshResult } from "../../contracts/prices";
import type { Store } from "../../db/store";
import type { Doors } from "../../domain/spend/doors";
import type { Clock } from "../../lib/clock";
import { createValidationError, getErrorMessage, hasErrorCode, PurserError } from "../../lib/errors";
import type { Health } from "../../lib/health";
import type { Logger } from "../../lib/logger";
import { TaskProcess, type TaskRunner } from "../../lib/task-process";
import type * as feedTasks from "./feed-tasks";
import { getFeedSourceId, getImportSourceId, type ObservedPrices } from "./observed-prices";
import type { PriceList } from "./parse-price-list";
import { hasPriceList } from "./price-list-repository";
import type { PriceFeed } from "./public-feeds";

export interface PriceFeedsDependencies {
  store: Store;
  clock: Clock;
  log: Logger;
  health: Health;
  doors: Doors;
  settings: Pick<Settings, "priceFeeds">;
}

const TASK_MODULE_NAME = "src/reporting/price-feeds/feed-tasks";

/** Removes the query and credentials from `url`, since either may contain a token. */
function redactFeedUrl({ format, url }: PriceFeed): PriceFeed {
  const { origin, pathname } = new URL(url);
  return { format, url: origin + pathname };
}

/** Loads price lists into `ObservedPrices`. A feed that fails keeps its last valid list. */
export class PriceFeeds {
  private readonly runTask: TaskRunner<typeof feedTasks>;
  private readonly downloadProcess = new TaskProcess({ ignoresStopSignals: true });
  private readonly runDownloadTask = this.downloadProcess.createRunner<typeof feedTasks>(TASK_MODULE_NAME);
  private pendingRefresh?: Promise<PriceRefreshResult>;

  constructor(
    private readonly dependencies: PriceFeedsDependencies,
    taskProcess: TaskProcess,
    private readonly observedPrices: ObservedPrices,
    private readonly onPricesUpdated: () => Promise<void>,
  ) {
    this.runTask = taskProcess.createRunner(TASK_MODULE_NAME);
  }

  get hasUnfetchedFeed(): boolean {
    const { store, settings } = this.dependencies;
    return settings.priceFeeds.some((feed) => !hasPriceList(store, getFeedSourceId(feed)));
  }

  /** Concurrent callers share one refresh. */
  refresh(): Promise<PriceRefreshResult> {
    return (this.pendingRefresh ??= this.refreshAllFeeds().finally(() => (this.pendingRefresh = undefined)));
  }

  /** Resolves when the refresh in progress, if any, has ended. Its error goes to the caller that started it. */
  async waitForRefresh(): Promise<void> {
    await Promise.allSettled([this.pendingRefresh]);
  }

  /** Rejects the refresh in progress with `unavailable`. Downloads have their own process, so reports continue. */
  abortRefresh(): void {
    this.downloadProcess.stop();
  }

  /** Imports a saved list of either format. `asOf` is the time at which it was saved. */
  async importList(bytes: Uint8Array, asOf?: number): Promise<PriceListCounts> {
    const doorsByProvider = this.observedPrices.groupDoorsByProvider();
    const list = await this.runTask("parsePriceList", bytes, doorsByProvider).catch((error: unknown) => {
      throw hasErrorCode(error, "invalid_argument")
        ? createValidationError("file", `${error.message}. Nothing was changed.`)
        : error;
    });
    const counts = await this.saveList(getImportSourceId(list.format), list, asOf);
    await this.onPricesUpdated();
    return counts;
  }

  private async refreshAllFeeds(): Promise<PriceRefreshResult> {
    const { settings, doors } = this.dependencies;
    const results = await Promise.all(settings.priceFeeds.map((feed) => this.refreshFeed(feed)));
    const feeds = results.filter((result) => "usable" in result);
    if (feeds.length > 0) await this.onPricesUpdated();
    const modelCounts = doors.list().map(({ name }) => [name, this.observedPrices.listByDoor(name).length] as const);
    return {
      feeds,
      failures: results.filter((result) => "error" in result),
      doors: Object.fromEntries(modelCounts.filter(([, count]) => count > 0)),
    };
  }

  private async refreshFeed(feed: PriceFeed): Promise<PriceRefreshResult["feeds" | "failures"][number]> {
    const { log, health } = this.dependencies;
    const redactedFeed = redactFeedUrl(feed);
    try {
      const list = await this.runDownloadTask("fetchFeed", feed, this.observedPrices.groupDoorsByProvider());
      return { ...redactedFeed, ...(await this.saveList(getFeedSourceId(feed), list)) };
    } catch (error) {
      if (hasErrorCode(error, "unavailable") || hasErrorCode(error, "standby")) throw error;
      if (!(error instanceof PurserError)) health.reportUnexpectedError(error, "A price feed refresh failed");
      const message = getErrorMessage(error);
      log.warn(`The price feed ${redactedFeed.url} was not read: ${message}. Its previous prices are kept.`);
      return { ...redactedFeed, error: message };
    }
  }

  private async saveList(sourceId: string, list: PriceList, asOf = Infinity): Promise<PriceListCounts> {
    const { store, clock } = this.dependencies;
    const storedList = { ...list, asOf: Math.min(asOf, clock.now()) };
    await store.write((transaction) => this.observedPrices.replaceList(transaction, sourceId, storedList));
    const { byProvider, ...counts } = storedList;
    const doorsByProvider = this.observedPrices.groupDoorsByProvider();
    const doorCounts = byProvider.flatMap(([provider, models]) =>
      doorsByProvider.get(provider)!.map((door) => [door, models.length]),
    );
    return { ...counts, doors: Object.fromEntries(doorCounts) };
  }
}
