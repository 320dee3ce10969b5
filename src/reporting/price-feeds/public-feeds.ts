import type { FileSettings } from "../../config/settings-schema";
import { PROVIDER_DESCRIPTORS } from "../../providers/registry";

export type PriceFeed = FileSettings["priceFeeds"][number];

export type PriceListFormat = PriceFeed["format"];

/** The feeds that `purser init` offers. None is fetched unless the `priceFeeds` setting includes it. */
export const PUBLIC_FEEDS: readonly PriceFeed[] = [
  {
    format: "litellm",
    url: "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json",
  },
  ...PROVIDER_DESCRIPTORS.flatMap(({ priceFeed }) =>
    priceFeed ? { format: priceFeed.format, url: priceFeed.url } : [],
  ),
];

/** The size limit of a feed or imported file: about 20 times the largest public feed. */
export const MAX_LIST_BYTES = 32 * 1024 * 1024;
export const LIST_TOO_LARGE_MESSAGE = `it is larger than the limit of ${MAX_LIST_BYTES / 1024 / 1024} MB`;

/** Returns the URL to fetch. A feed that has the path of a public feed and no query gets that feed's query. */
export function getDownloadUrl({ format, url }: PriceFeed): string {
  const downloadUrl = new URL(url);
  const publicUrl = PUBLIC_FEEDS.filter((feed) => feed.format === format)
    .map((feed) => new URL(feed.url))
    .find(({ pathname }) => pathname === downloadUrl.pathname);
  if (publicUrl) downloadUrl.search ||= publicUrl.search;
  return downloadUrl.href;
}
