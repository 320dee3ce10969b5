import type { DashboardRole, DashboardSession } from "../../contracts/dashboard";
import { connection, getErrorMessage, isUnauthorizedError } from "../lib/api";
import { buildHref, navigateTo } from "../lib/route";
import { Store } from "../lib/store";

export type SessionState =
  | { kind: "loading" }
  | { kind: "signed-out"; problem?: string }
  | { kind: "signed-in"; role: DashboardRole };

const SESSION_PATH = "/dashboard/session";

export const sessionStore = new Store<SessionState>({ kind: "loading" });

export const findLinkToken = (): string | undefined => /^#token=(.+)/.exec(location.hash)?.[1];

/** Signs in with the link's token if the URL has one, and otherwise reads the cookie's session. */
export async function loadSession(): Promise<void> {
  const token = findLinkToken();
  // The secret must not stay in the address bar or the history.
  if (token) navigateTo(buildHref("overview"), { replacesHistoryEntry: true });
  sessionStore.set({ kind: "loading" });
  try {
    const { role } = await connection.send<DashboardSession>(
      token ? { method: "POST", path: SESSION_PATH, body: { token } } : { method: "GET", path: SESSION_PATH },
    );
    sessionStore.set({ kind: "signed-in", role });
  } catch (error) {
    sessionStore.set({
      kind: "signed-out",
      problem: !token && isUnauthorizedError(error) ? undefined : getErrorMessage(error),
    });
  }
}

export async function signOut(): Promise<void> {
  await connection.send({ method: "DELETE", path: SESSION_PATH });
  sessionStore.set({ kind: "signed-out" });
}
