import { randomBytes } from "node:crypto";
import { deserializeTags, serializeTags } from "../../contracts/tags";
import {
  type CreatedToken,
  type CreateTokenRequest,
  DEFAULT_TOKEN_TTL_SECONDS,
  type RevokedToken,
  type TokenView,
} from "../../contracts/tokens";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, SECOND_MS } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { toNanos, toUsd } from "../../lib/money";
import { generateSecret, hashSecret } from "../../lib/secrets";
import { quoteInline } from "../../lib/text";
import type { BudgetWindows } from "../spend/budget-windows";
import { type Budgets, type BudgetUsage, getCommittedNanos } from "../spend/budgets";
import { mergeTags } from "../spend/call-tags";
import type { Freezes } from "../spend/freezes";
import { getScopeName, listTokenScopes, type Scope, TOKEN_ID_SEPARATOR } from "../spend/scope";
import type { Agents, Caller } from "./agents";
import {
  buildRootId,
  type ChildTokenRow,
  countAgentChildTokens,
  deleteChildToken,
  insertChildToken,
  isDescendantId,
  listChildTokens,
  parseAgentTokenId,
} from "./child-token-repository";

export interface ChildTokensDependencies {
  store: Store;
  clock: Clock;
  agents: Agents;
  budgets: Budgets;
  windows: BudgetWindows;
  freezes: Freezes;
}

const MAX_DEPTH = 8;
/** Valid tokens are resident, so this bounds their memory. */
const MAX_TOKENS_PER_AGENT = 1000;
const MAX_LISTED_TOKENS = 1000;
const TOKEN_ID_PATTERN = /^t\d{1,15}(-[0-9a-f]{12})+$/;

const getTokenScope = (tokenId: string): Scope => `token:${tokenId}`;

const toCost = (usage: BudgetUsage): RevokedToken => ({
  costUsd: toUsd(getCommittedNanos(usage)),
  heldUsd: toUsd(usage.heldNanos),
});

/** Tokens that spend as an agent, under a budget of their own. They can only restrict spending, so they need no PIN. */
export class ChildTokens {
  constructor(private readonly dependencies: ChildTokensDependencies) {}

  create(caller: Caller, request: CreateTokenRequest): Promise<CreatedToken> {
    const { store, clock, budgets } = this.dependencies;
    return store.write((transaction) => {
      const parent = this.resolveParent(caller, request.agent);
      this.assertWithinLimits(transaction, parent);

      const parentId = parent.childToken?.id ?? buildRootId(parent.tokenId);
      const id = parentId + TOKEN_ID_SEPARATOR + randomBytes(6).toString("hex");
      const token = generateSecret("purser-");
      const createdAt = clock.now();
      const ttlMs = (request.ttlSeconds ?? DEFAULT_TOKEN_TTL_SECONDS) * SECOND_MS;
      const expiresAt = Math.min(createdAt + ttlMs, parent.childToken?.expiresAt ?? Infinity);
      const tags = serializeTags(mergeTags(parent.tags, request.tags, "tags"));
      insertChildToken(transaction, {
        tokenHash: hashSecret(token),
        id,
        agent: parent.name,
        tags,
        createdAt,
        expiresAt,
      });
      budgets.markNew(getTokenScope(id));
      budgets.setCap(transaction, getTokenScope(id), "lifetime", toNanos(request.budgetUsd));
      return { tokenId: id, token, expiresAt };
    });
  }

  /** Revokes a token and its descendants. It also resolves with the cost of one that is already revoked or expired. */
  revoke(caller: Caller, tokenId: string): Promise<RevokedToken> {
    const { store, budgets } = this.dependencies;
    return store.write((transaction) => {
      const isKnown = TOKEN_ID_PATTERN.test(tokenId) && this.isAncestor(caller, tokenId);
      if (isKnown) budgets.prefetch(getTokenScope(tokenId));
      const rows = listChildTokens(store).filter(({ id }) => id === tokenId || isDescendantId(id, tokenId));
      if (!isKnown || (rows.length === 0 && !budgets.hasCap(getTokenScope(tokenId))))
        throw new PurserError(
          "not_found",
          `tokenId: this token has no descendant with id ${quoteInline(tokenId, 120)}`,
        );
      for (const row of rows) this.deleteToken(transaction, row);
      return toCost(this.getUsage(tokenId));
    });
  }

  /** The valid descendants of `caller`, newest first. */
  list(caller: Caller): Promise<TokenView[]> {
    const { store, budgets } = this.dependencies;
    return store.read(() => {
      const rows = listChildTokens(store)
        .filter((row) => this.isValid(row) && this.isAncestor(caller, row.id))
        .sort((first, second) => second.createdAt - first.createdAt)
        .slice(0, MAX_LISTED_TOKENS);
      for (const { id } of rows) budgets.prefetch(getTokenScope(id));
      return rows.map((row) => this.toView(row));
    });
  }

  has(tokenId: string): boolean {
    return listChildTokens(this.dependencies.store).some(({ id }) => id === tokenId);
  }

  /** Deletes the tokens that have expired, or whose agent's token has been revoked. */
  async prune(): Promise<void> {
    const { store } = this.dependencies;
    if (listChildTokens(store).some((row) => !this.isValid(row)))
      await store.write((transaction) => this.deleteInvalidTokens(transaction));
  }

  private resolveParent(caller: Caller, agentName: string | undefined): Caller {
    const { agents } = this.dependencies;
    // Another worker may have revoked the token since the request was authenticated.
    agents.assertValid(caller);
    if (agentName === undefined || agentName.toLowerCase() === caller.name.toLowerCase()) return caller;
    if (!caller.isAdmin)
      throw new PurserError("forbidden", `agent: only the admin token can create a token for "${agentName}"`);
    const agent = agents.find(agentName);
    if (!agent) throw new PurserError("not_found", `agent: no agent found with name "${agentName}"`);
    return agent;
  }

  private assertWithinLimits(transaction: Transaction, { name, childToken }: Caller): void {
    if (childToken && listTokenScopes(childToken.id).length >= MAX_DEPTH)
      throw new PurserError(
        "forbidden",
        `This token is at the maximum depth of ${MAX_DEPTH}, so it can have no children.`,
      );
    const isAtLimit = (): boolean => countAgentChildTokens(transaction, name) >= MAX_TOKENS_PER_AGENT;
    if (isAtLimit()) this.deleteInvalidTokens(transaction);
    if (isAtLimit())
      throw new PurserError(
        "quota_exceeded",
        `Agent ${name} has the maximum of ${MAX_TOKENS_PER_AGENT} valid child tokens. Revoke those that are not in use.`,
      );
  }

  private isAncestor({ isAdmin, name, childToken }: Caller, tokenId: string): boolean {
    if (childToken) return isDescendantId(tokenId, childToken.id);
    return isAdmin || this.dependencies.agents.findNameByTokenId(parseAgentTokenId(tokenId)) === name;
  }

  private isValid({ id, expiresAt }: ChildTokenRow): boolean {
    const { clock, agents } = this.dependencies;
    return clock.now() < expiresAt && !agents.isRevoked(parseAgentTokenId(id));
  }

  private deleteInvalidTokens(transaction: Transaction): void {
    for (const row of listChildTokens(transaction)) if (!this.isValid(row)) this.deleteToken(transaction, row);
  }

  /** Its descendants must be deleted in the same transaction, since its freeze no longer stops them. */
  private deleteToken(transaction: Transaction, row: ChildTokenRow): void {
    const { freezes } = this.dependencies;
    deleteChildToken(transaction, row);
    if (freezes.find(getTokenScope(row.id))) freezes.clear(transaction, getTokenScope(row.id));
  }

  private getUsage(tokenId: string): BudgetUsage {
    const { budgets, windows } = this.dependencies;
    return budgets.getUsage(getTokenScope(tokenId), windows.stored.at(-1)!);
  }

  private toView({ id, agent, tags, createdAt, expiresAt }: ChildTokenRow): TokenView {
    const usage = this.getUsage(id);
    const scopes = listTokenScopes(id);
    return {
      tokenId: id,
      parentTokenId: scopes.length > 1 ? getScopeName(scopes.at(-2)!) : null,
      agent,
      tags: deserializeTags(tags) ?? {},
      budgetUsd: usage.capNanos === null ? null : toUsd(usage.capNanos),
      ...toCost(usage),
      frozen: scopes.some((scope) => this.dependencies.freezes.isFrozen(scope)),
      createdAt,
      expiresAt,
    };
  }
}
