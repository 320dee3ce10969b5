import type { JSX } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import type { Status } from "../../contracts/status";
import { Button } from "../components/button";
import { closeDialog, DialogHost } from "../components/dialog";
import { Icon } from "../components/icon";
import { Badge, Notice } from "../components/layout";
import { LoadingState } from "../components/query-result";
import { Time } from "../components/time";
import { ToastHost } from "../components/toast";
import { FreezeButton, UnfreezeButton } from "../dialogs/freeze-buttons";
import { connection, getErrorMessage, isUnauthorizedError } from "../lib/api";
import { DashboardContext, useDashboard } from "../lib/context";
import { formatDateTime, formatLabel } from "../lib/format";
import { POLL_INTERVAL_MS, type Query, reloadQueries, useQuery } from "../lib/query";
import { buildHref, useRoute } from "../lib/route";
import { useStore } from "../lib/store";
import { themeStore, toggleTheme } from "../lib/theme";
import { Brand } from "./brand";
import { type Screen, SCREENS } from "./screens";
import { sessionStore, signOut } from "./session";

// Shorter than the default, so that a worker that accepts connections but does not answer shows as unreachable.
const STATUS_TIMEOUT_MS = 8000;

function useStatusQuery(): Query<Status> {
  const query = useQuery(
    () =>
      connection.send<Status>({ method: "GET", path: "/status", query: { brief: true }, timeoutMs: STATUS_TIMEOUT_MS }),
    null,
    POLL_INTERVAL_MS.status,
  );
  const hadErrorRef = useRef(false);
  useEffect(() => {
    if (isUnauthorizedError(query.error)) sessionStore.set({ kind: "signed-out", problem: "The session has ended." });
    else if (hadErrorRef.current && !query.error) reloadQueries();
    hadErrorRef.current = Boolean(query.error);
  }, [query.error]);
  return query;
}

function OutageBanner({ query: { error, result } }: { query: Query<Status> }): JSX.Element | null {
  if (!error) return null;
  return (
    <Notice tone="danger">
      <p class="strong">The worker is unreachable</p>
      <p>
        {getErrorMessage(error)}{" "}
        {result && `The figures below are from ${formatDateTime(result.now, result.now, result.timezone)}.`} The page
        keeps trying.
      </p>
    </Notice>
  );
}

function FreezeBanner(): JSX.Element | null {
  const { status, isOperator } = useDashboard();
  const freeze = status.freezes.find(({ scope }) => scope === "all");
  if (!freeze) return null;
  return (
    <Notice tone="info" icon="freeze" actions={isOperator && <UnfreezeButton scope="all" variant="small" />}>
      <span class="strong">All spend is frozen.</span> No paid call has been admitted since{" "}
      <Time at={freeze.frozenAt} />.
    </Notice>
  );
}

/** Contains a rendering error to its screen, so that Freeze stays available. */
function ScreenBoundary({ screen: { Component } }: { screen: Screen }): JSX.Element {
  const [error] = useErrorBoundary(reportError) as [unknown, unknown];
  return error ? <Notice tone="danger">This screen could not be shown: {String(error)}</Notice> : <Component />;
}

export function Shell({ isOperator }: { isOperator: boolean }): JSX.Element {
  const statusQuery = useStatusQuery();
  const route = useRoute();
  const isDark = useStore(themeStore) === "dark";
  const mainRef = useRef<HTMLElement>(null);
  const screens = SCREENS.filter(({ requiresOperator }) => isOperator || !requiresOperator);
  const screen = screens.find(({ name }) => name === route.screen) ?? screens[0]!;
  const status = statusQuery.result;

  // A passive effect's cleanup would run after the next paint, and close a dialog that the new screen has opened.
  useLayoutEffect(() => {
    document.title = `${formatLabel(screen.name)} · Purser`;
    scrollTo(0, 0);
    return closeDialog;
  }, [screen, route.parameters.id]);

  return (
    <div class={`shell ${statusQuery.error ? "unreachable" : ""}`}>
      <header class="top-bar">
        <button class="button skip-link" onClick={() => mainRef.current!.focus()}>
          Skip to content
        </button>
        <Brand />
        <div class="actions">
          {!isOperator && <Badge>Viewer</Badge>}
          <Button
            variant="quiet"
            icon={isDark ? "sun" : "moon"}
            label={`Use the ${isDark ? "light" : "dark"} theme`}
            onClick={toggleTheme}
          />
          <Button variant="quiet" icon="signOut" label="Sign out" onClick={signOut} />
          {isOperator && <FreezeButton scope="all" variant="danger" />}
        </div>
      </header>
      <nav class="navigation" aria-label="Screens">
        {screens.map(({ name }) => (
          <a key={name} href={buildHref(name)} aria-current={name === screen.name ? "page" : undefined}>
            <Icon name={name} />
            {formatLabel(name)}
          </a>
        ))}
      </nav>
      <main ref={mainRef} tabIndex={-1} class="stack">
        <div class="outage-banner">
          <OutageBanner query={statusQuery} />
        </div>
        {status ? (
          <DashboardContext.Provider value={{ isOperator, status }}>
            <FreezeBanner />
            <ScreenBoundary key={screen.name} screen={screen} />
            <DialogHost />
          </DashboardContext.Provider>
        ) : (
          !statusQuery.error && <LoadingState />
        )}
        <ToastHost />
      </main>
    </div>
  );
}
