import type { Settings } from "../../config/settings";
import type { DashboardLink, DashboardRole, DashboardSession } from "../../contracts/dashboard";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, DAY_MS, MINUTE_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { isLoopbackHost } from "../../lib/network-settings";
import { generateSecret, hashSecret } from "../../lib/secrets";
import { formatActorPhrase } from "../alerts/templates/operator-terms";
import type { CapsLog } from "../spend/caps-log";
import {
  type DashboardTokenRow,
  deleteDashboardToken,
  findDashboardToken,
  insertDashboardToken,
  listDashboardTokens,
} from "./dashboard-token-repository";

export interface DashboardSessionsDependencies {
  store: Store;
  clock: Clock;
  capsLog: CapsLog;
  settings: Pick<Settings, "adminToken" | "publicUrl" | "tls">;
}

type TokenKind = "link" | "session";

export const LINK_TTL_MS = 10 * MINUTE_MS;
export const SESSION_TTL_MS = 7 * DAY_MS;
const TTL_MS_BY_KIND: Record<TokenKind, number> = { link: LINK_TTL_MS, session: SESSION_TTL_MS };
/** The tokens are resident. */
const MAX_TOKENS_PER_KIND = 500;

const toSession = ({ role, expiresAt }: DashboardTokenRow): DashboardSession => ({
  role: role as DashboardRole,
  expiresAt,
});

/** The dashboard's single-use sign-in links, and the sessions that they start. Only hashes are stored. */
export class DashboardSessions {
  constructor(private readonly dependencies: DashboardSessionsDependencies) {}

  /** The link begins with `publicUrl`, or with `defaultUrl` if that is not set. */
  createLink(role: DashboardRole, actor: string, defaultUrl: string): Promise<DashboardLink> {
    const { store, capsLog, settings } = this.dependencies;
    const usesHttps = settings.tls !== undefined && !isLoopbackHost(new URL(defaultUrl).hostname);
    const baseUrl = settings.publicUrl ?? (usesHttps ? defaultUrl.replace(/^http:/, "https:") : defaultUrl);
    return store.write((transaction) => {
      const { token, expiresAt } = this.issueToken(transaction, "link", role);
      const text = `Dashboard sign-in link for the ${role} role created ${formatActorPhrase(actor)}.`;
      capsLog.record(transaction, actor, "dashboard-link", text);
      return { url: `${baseUrl}/dashboard/#token=${token}`, expiresAt };
    });
  }

  /** Exchanges the token of a link for a session and its token. */
  async signIn(linkToken: string): Promise<DashboardSession & { token: string }> {
    // Checked before the write too, so that an unauthenticated request cannot take the write lock.
    this.getLink(linkToken);
    return this.dependencies.store.write((transaction) => {
      const link = this.getLink(linkToken);
      deleteDashboardToken(transaction, link);
      return this.issueToken(transaction, "session", link.role as DashboardRole);
    });
  }

  find(sessionToken: string): DashboardSession | undefined {
    const row = this.findValidToken("session", sessionToken);
    return row && toSession(row);
  }

  /** Resolves with the number of sessions that it ended. */
  async signOut(sessionToken: string): Promise<number> {
    const row = this.findValidToken("session", sessionToken);
    if (!row) return 0;
    await this.dependencies.store.write((transaction) => deleteDashboardToken(transaction, row));
    return 1;
  }

  /** Ends every session and unused link, and resolves with their number. */
  signOutAll(actor: string): Promise<number> {
    const { store, clock, capsLog } = this.dependencies;
    return store.write((transaction) => {
      const rows = listDashboardTokens(transaction);
      for (const row of rows) deleteDashboardToken(transaction, row);
      const text = `All dashboard sessions ended ${formatActorPhrase(actor)}.`;
      capsLog.record(transaction, actor, "dashboard-sign-out", text);
      return rows.filter(({ expiresAt }) => expiresAt > clock.now()).length;
    });
  }

  private getLink(linkToken: string): DashboardTokenRow {
    const link = this.findValidToken("link", linkToken);
    if (link) return link;
    this.dependencies.store.assertReachable();
    throw new PurserError(
      "unauthorized",
      "This sign-in link has expired or was already used. `purser dashboard` prints a new one.",
    );
  }

  private findValidToken(kind: TokenKind, token: string): DashboardTokenRow | undefined {
    const row = findDashboardToken(this.dependencies.store, this.hashToken(token));
    return row?.kind === kind && row.expiresAt > this.dependencies.clock.now() ? row : undefined;
  }

  /** Also deletes the expired tokens of `kind`, and the oldest ones over the limit. */
  private issueToken(
    transaction: Transaction,
    kind: TokenKind,
    role: DashboardRole,
  ): DashboardSession & { token: string } {
    const now = this.dependencies.clock.now();
    const newestFirst = listDashboardTokens(transaction)
      .filter((row) => row.kind === kind)
      .sort((first, second) => second.expiresAt - first.expiresAt);
    for (const [index, row] of newestFirst.entries())
      if (row.expiresAt <= now || index >= MAX_TOKENS_PER_KIND - 1) deleteDashboardToken(transaction, row);

    const token = generateSecret("");
    const expiresAt = now + TTL_MS_BY_KIND[kind];
    insertDashboardToken(transaction, { tokenHash: this.hashToken(token), kind, role, expiresAt });
    return { token, role, expiresAt };
  }

  /** The hash includes the admin token, so replacing that token invalidates every link and session. */
  private hashToken(token: string): string {
    return hashSecret(`${this.dependencies.settings.adminToken}\n${token}`);
  }
}
