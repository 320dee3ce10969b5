import { Store, useStore } from "./store";

export type RouteParameters = Record<string, string | undefined>;

/** The view, as stored in the URL's fragment: `#/spend?by=model`. */
export interface Route {
  screen: string;
  parameters: RouteParameters;
}

function parseRoute(): Route {
  const [, screen, query] = /^#\/([\w-]+)\/?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { screen: screen ?? "overview", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

const routeStore = new Store(parseRoute());
addEventListener("hashchange", () => routeStore.set(parseRoute()));

export const useRoute = (): Route => useStore(routeStore);

/** Parameters whose value is undefined are omitted. */
export function buildHref(screen: string, parameters: RouteParameters = {}): string {
  const entries = Object.entries(parameters).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return entries.length > 0 ? `#/${screen}?${new URLSearchParams(entries)}` : `#/${screen}`;
}

/** The link to the current view with `changes` applied. It returns to the first page unless `changes` names a page. */
export function buildUpdatedHref(changes: RouteParameters): string {
  const { screen, parameters } = routeStore.value;
  return buildHref(screen, { ...parameters, page: undefined, before: undefined, ...changes });
}

/** With `replacesHistoryEntry`, the Back button skips the current view, which suits each keystroke of a search. */
export function navigateTo(href: string, { replacesHistoryEntry = false } = {}): void {
  history[replacesHistoryEntry ? "replaceState" : "pushState"](null, "", href);
  routeStore.set(parseRoute());
}

export const updateRoute = (changes: RouteParameters): void => navigateTo(buildUpdatedHref(changes));
