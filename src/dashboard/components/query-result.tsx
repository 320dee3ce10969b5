import type { ComponentChildren, JSX } from "preact";
import { getErrorMessage } from "../lib/api";
import { type Query, reloadQueries } from "../lib/query";
import { Notice } from "./layout";

export function LoadingState(): JSX.Element {
  return (
    <div class="loading-state" role="status" aria-busy="true" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

interface QueryResultProps<Result> {
  query: Query<Result>;
  children(result: Result): ComponentChildren;
}

/** Renders the loading state, the error or the result. After a failed poll, the last result stays below the error. */
export function QueryResult<Result>({ query: { result, error }, children }: QueryResultProps<Result>): JSX.Element {
  const retryButton = (
    <button class="button small" onClick={reloadQueries}>
      Try again
    </button>
  );
  return (
    <>
      {error !== undefined && (
        <div class="query-error">
          <Notice tone="danger" actions={retryButton}>
            {getErrorMessage(error)}
          </Notice>
        </div>
      )}
      {result !== undefined ? children(result) : error === undefined && <LoadingState />}
    </>
  );
}
