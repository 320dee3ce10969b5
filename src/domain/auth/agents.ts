import { LRUCache } from "lru-cache";
import type { AgentView } from "../../contracts/agents";
import { ADMIN } from "../../contracts/common";
import { buildTags, deserializeTags } from "../../contracts/tags";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import type { Clock } from "../../lib/clock";
import { PurserError } from "../../lib/errors";
import { generateSecret, hashSecret } from "../../lib/secrets";
import { sanitizeLine } from "../../lib/text";
import type { CapsLog } from "../spend/caps-log";
import {
  type Agent,
  type AgentOptions,
  type Caller,
  findActiveAgentByName,
  findActiveAgentByTokenHash,
  findAgentByTokenId,
  findStoredAgentName,
  insertAgent,
  isTokenRevoked,
  listActiveAgents,
  listAgentNamesByAge,
  listOverlappingTokens,
  markAgentRevoked,
  replaceAgentToken,
  updateAgentOptions,
} from "./agent-repository";
import type { TokenActivity } from "./token-activity";
import { findChildToken, parseAgentTokenId } from "./child-token-repository";

export type { Agent, AgentOptions, Caller };

export const DEFAULT_AGENT_OPTIONS: AgentOptions = {
  keepOutputLimit: false,
  clampOutput: false,
  topUpWaitSeconds: 0,
  allowedModels: null,
  tags: null,
};

export const ADMIN_CALLER: Caller = { name: ADMIN, tokenId: 0, isAdmin: true, ...DEFAULT_AGENT_OPTIONS };

// The hashes of invalid tokens are cached too, so these bound the size of the cache.
const MAX_CACHED_HASHES = 2000;
const MAX_TOKEN_LENGTH = 512;

/** The `actor` of the caller's entries in the caps log. */
export function getActorName(caller: Caller): string {
  if (caller.dashboardRole) return "dashboard";
  return caller.isAdmin ? ADMIN : `agent:${caller.name}`;
}

/** Agents and their tokens. Only the hash of a token is stored. */
export class Agents {
  private readonly tokenHashes = new LRUCache<string, string>({ max: MAX_CACHED_HASHES });

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly capsLog: CapsLog,
    private readonly settings: { adminToken?: string },
    private readonly tokenActivity: TokenActivity,
  ) {}

  /** Returns undefined if `token` is unknown, revoked or expired. */
  authenticate(token: string): Caller | undefined {
    if (token.length > MAX_TOKEN_LENGTH) return undefined;
    const tokenHash = this.hashToken(token);
    const { adminToken } = this.settings;
    const isAdmin = adminToken !== undefined && tokenHash === this.hashToken(adminToken);
    return isAdmin ? ADMIN_CALLER : this.authenticateAgent(tokenHash) ?? this.findChildCaller(tokenHash);
  }

  /**
   * Call it before a request is rejected because `authenticate` did not accept `token`. Throws `storage_failed` if
   * another worker may have added the token, since a client does not retry a 401.
   */
  reportRejectedToken(token: string): void {
    this.store.assertReachable();
    if (token.length <= MAX_TOKEN_LENGTH) this.tokenActivity.recordRejection(this.hashToken(token));
  }

  /** Throws if a token that was authenticated earlier has since been revoked or has expired. */
  assertValid({ tokenId, childToken }: { tokenId: number; childToken?: { tokenHash: string } }): void {
    if (childToken ? !this.findChildCaller(childToken.tokenHash) : this.isRevoked(tokenId))
      throw new PurserError("unauthorized", "That token has been revoked, or has expired.");
  }

  /** Includes revoked tokens. */
  findNameByTokenId(tokenId: number): string | undefined {
    return findAgentByTokenId(this.store, tokenId)?.name;
  }

  isRevoked(tokenId: number): boolean {
    return isTokenRevoked(this.store, tokenId, this.clock.now());
  }

  /** `name` is case-insensitive. */
  find(name: string): Agent | undefined {
    return findActiveAgentByName(this.store, name);
  }

  list(): Agent[] {
    return listActiveAgents(this.store);
  }

  /** In lower case, in the order in which they were first added. Revoked agents keep their positions. */
  listNamesByAge(): string[] {
    return listAgentNamesByAge(this.store);
  }

  listViews(agents = this.list()): AgentView[] {
    return agents.map(({ tokenId, isAdmin, expiresAt, ...agent }) => ({
      ...agent,
      tags: agent.tags ?? {},
      previousTokens: listOverlappingTokens(this.store, agent.name, this.clock.now()).map((token) => ({
        expiresAt: token.expiresAt!,
        lastUsedAt: token.lastUsedAt,
      })),
    }));
  }

  /** Returns `name` in the letter case of its first registration, revoked or not. Caps and history are keyed by it. */
  findCanonicalName(name: string): string | undefined {
    return name.toLowerCase() === ADMIN ? ADMIN : findStoredAgentName(this.store, name);
  }

  /** Returns the new token, which cannot be retrieved later. Only a plan may call it. */
  add(transaction: Transaction, name: string, options: AgentOptions): string {
    const token = generateSecret("purser-");
    insertAgent(transaction, { ...options, name, tokenHash: hashSecret(token), addedAt: this.clock.now() });
    return token;
  }

  /** Returns the new token. The agent's earlier tokens expire after at most `overlapMs`. Only a plan may call it. */
  rotate(transaction: Transaction, agent: Agent, overlapMs: number): string {
    const token = generateSecret("purser-");
    // A token with no overlap must stay invalid even if the clock is set back.
    replaceAgentToken(transaction, agent, hashSecret(token), overlapMs === 0 ? 0 : this.clock.now() + overlapMs);
    return token;
  }

  /** Only a plan may call it. */
  update(transaction: Transaction, { name }: Agent, options: AgentOptions): void {
    updateAgentOptions(transaction, name, options);
  }

  /** Requires no PIN, because it only reduces spending authority. Resolves with the agent's canonical name. */
  revoke(name: string, actor: string): Promise<string> {
    return this.store.write((transaction) => {
      const agent = this.find(name);
      if (!agent) throw new PurserError("not_found", `name: no agent found with name "${sanitizeLine(name, 100)}"`);
      markAgentRevoked(transaction, agent.name, this.clock.now());
      this.capsLog.recordAndRaise(transaction, actor, { kind: "agent-revoke", fields: { actor, agent: agent.name } });
      return agent.name;
    });
  }

  private authenticateAgent(tokenHash: string): Agent | undefined {
    const agent = findActiveAgentByTokenHash(this.store, tokenHash);
    if (!agent) return undefined;
    const now = this.clock.now();
    if (agent.expiresAt !== null && agent.expiresAt <= now) return undefined;
    this.tokenActivity.recordUse(agent, now);
    return agent;
  }

  /** A child has its agent's current options, and the agent's current tags override its own. */
  private findChildCaller(tokenHash: string): Caller | undefined {
    const childToken = findChildToken(this.store, tokenHash);
    if (!childToken || this.clock.now() >= childToken.expiresAt) return undefined;
    const tokenId = parseAgentTokenId(childToken.id);
    const parent = tokenId === ADMIN_CALLER.tokenId ? ADMIN_CALLER : findAgentByTokenId(this.store, tokenId);
    if (!parent || this.isRevoked(tokenId)) return undefined;
    const ownTags = deserializeTags(childToken.tags);
    const tags = ownTags ? buildTags(Object.entries({ ...ownTags, ...parent.tags })) : parent.tags;
    return { ...parent, isAdmin: false, tags, childToken };
  }

  private hashToken(token: string): string {
    let hash = this.tokenHashes.get(token);
    if (hash === undefined) this.tokenHashes.set(token, (hash = hashSecret(token)));
    return hash;
  }
}
