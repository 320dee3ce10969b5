import { useEffect, useState } from "preact/hooks";
import { Store } from "./store";

export interface Query<Result> {
  /** The latest result. It is kept when a later attempt fails. */
  result?: Result;
  /** Set if the latest attempt failed. */
  error?: unknown;
}

export const POLL_INTERVAL_MS = { status: 5000, list: 15_000, report: 60_000, never: Infinity };

const reloadCountStore = new Store(0);

/** Reloads every query on the page. Call it after a change. */
export const reloadQueries = (): void => reloadCountStore.set(reloadCountStore.value + 1);

/**
 * Calls `load` whenever `parameters` changes, and again `intervalMs` after each response. Polling pauses while the
 * tab is hidden.
 */
export function useQuery<Result>(load: () => Promise<Result>, parameters: unknown, intervalMs: number): Query<Result> {
  const key = JSON.stringify(parameters);
  const [state, setState] = useState<Query<Result> & { key?: string }>({});

  useEffect(() => {
    let latestAttempt = 0;
    let timer: number | undefined;
    let isOverdue = false;

    function cancelPendingLoad(): void {
      latestAttempt++;
      isOverdue = false;
      clearTimeout(timer);
    }

    async function reload(): Promise<void> {
      cancelPendingLoad();
      const attempt = latestAttempt;
      const outcome = await load().then(
        (result) => ({ result }),
        (error: unknown) => ({ error }),
      );
      // A response that a later request has superseded may predate a change.
      if (attempt !== latestAttempt) return;
      setState((previous) => ({ key, result: previous.key === key ? previous.result : undefined, ...outcome }));
      if (intervalMs === Infinity) return;
      timer = window.setTimeout(() => {
        isOverdue = true;
        reloadIfOverdue();
      }, intervalMs);
    }

    function reloadIfOverdue(): void {
      if (isOverdue && !document.hidden) void reload();
    }

    void reload();
    document.addEventListener("visibilitychange", reloadIfOverdue);
    const unsubscribe = reloadCountStore.subscribe(() => void reload());
    return () => {
      cancelPendingLoad();
      document.removeEventListener("visibilitychange", reloadIfOverdue);
      unsubscribe();
    };
  }, [key, intervalMs]);

  return state.key === key ? state : {};
}
