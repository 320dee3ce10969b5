// Runs in the task process, since parsing a price list would block the event loop.
import { SECOND_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { HttpRequestError, sendHttpRequest } from "../../lib/http-client";
import { type DoorsByProvider, parsePriceList, type PriceList } from "./parse-price-list";
import { getDownloadUrl, MAX_LIST_BYTES, type PriceFeed } from "./public-feeds";

export { parsePriceList };

const DOWNLOAD_OPTIONS = { timeoutMs: 60 * SECOND_MS, maxRedirects: 20, maxBodyBytes: MAX_LIST_BYTES };

/** Downloads and parses a feed. Error messages omit `feed.url`, which may contain a token. */
export async function fetchFeed(feed: PriceFeed, doorsByProvider: DoorsByProvider): Promise<PriceList> {
  const { status, body } = await sendHttpRequest(getDownloadUrl(feed), DOWNLOAD_OPTIONS).catch((error: unknown) => {
    throw error instanceof HttpRequestError
      ? new PurserError("upstream_failed", `the download failed (${error.reason})`)
      : error;
  });
  if (status >= 300) throw new PurserError("upstream_failed", `the server returned status ${status}`);
  return parsePriceList(body, doorsByProvider, feed.format);
}
