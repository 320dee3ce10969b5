import type { DashboardRole } from "../../contracts/dashboard";
import { deserializeTags, serializeTags, type Tags } from "../../contracts/tags";
import { memoizeByRow, memoizeByTable } from "../../db/derived-values";
import type { MemoryTables, Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import { compareCodeUnits } from "../../lib/text";
import type { ChildTokenRow } from "./child-token-repository";

export interface AgentOptions {
  /** Whether the proxy leaves a large output limit as it is, instead of lowering it to a share of the budget. */
  keepOutputLimit: boolean;
  /** Whether the proxy may lower an output limit as far as 16 tokens, rather than refuse the call. */
  clampOutput: boolean;
  /** How long a call that exceeds a cap waits for a top-up. */
  topUpWaitSeconds: number;
  /** Model id patterns, where `*` matches any text. Null allows every model. */
  allowedModels: string[] | null;
  /** The tags of every call, which no request can override. */
  tags: Tags | null;
}

/** An authenticated principal. The admin token spends as the agent `admin`. */
export interface Caller extends AgentOptions {
  name: string;
  tokenId: number;
  isAdmin: boolean;
  /** Set for a child token. `tokenId` is then that of the agent's token, and `isAdmin` is false. */
  childToken?: ChildTokenRow;
  /** Set for a dashboard session. */
  dashboardRole?: DashboardRole;
}

export interface Agent extends Caller {
  addedAt: number;
  /** Set for a token that a rotation has replaced. */
  expiresAt: number | null;
  lastUsedAt: number | null;
}

type AgentRow = Tables["agents"];

const toAgent = memoizeByRow(
  ({ name, tokenId, clampOutput, keepOutputLimit, topUpWaitSeconds, addedAt, ...row }: AgentRow): Agent => ({
    name,
    tokenId,
    clampOutput: Boolean(clampOutput),
    keepOutputLimit: Boolean(keepOutputLimit),
    topUpWaitSeconds,
    allowedModels: row.allowedModels === null ? null : (JSON.parse(row.allowedModels) as string[]),
    tags: deserializeTags(row.tags),
    addedAt,
    expiresAt: row.expiresAt,
    lastUsedAt: row.lastUsedAt,
    isAdmin: false,
  }),
);

const isCurrentToken = ({ revokedAt, expiresAt }: AgentRow): boolean => revokedAt === null && expiresAt === null;

const listRowsByName = ({ tables }: Queryable, name: string): readonly AgentRow[] =>
  tables.agents.indexes.byName.list(name.toLowerCase());

const sortCurrentAgents = memoizeByTable((table: MemoryTables["agents"]) =>
  table
    .listLoaded()
    .filter(isCurrentToken)
    .sort((first, second) => compareCodeUnits(first.name.toLowerCase(), second.name.toLowerCase()))
    .map(toAgent),
);

function toOptionColumns(options: AgentOptions): Pick<AgentRow, keyof AgentOptions> {
  const { clampOutput, keepOutputLimit, topUpWaitSeconds, allowedModels } = options;
  return {
    clampOutput: Number(clampOutput),
    keepOutputLimit: Number(keepOutputLimit),
    topUpWaitSeconds,
    allowedModels: allowedModels && JSON.stringify(allowedModels),
    tags: serializeTags(options.tags),
  };
}

/** The agent's current token, and those that a rotation has replaced, expired or not. */
const listUnrevokedRows = (queryable: Queryable, name: string): AgentRow[] =>
  listRowsByName(queryable, name).filter((row) => row.name === name && row.revokedAt === null);

/** Includes revoked and expired tokens. */
export function findTokenRowByHash({ tables }: Queryable, tokenHash: string): AgentRow | undefined {
  return tables.agents.indexes.byTokenHash.find(tokenHash);
}

/** The agent's replaced tokens that are still valid at `now`. */
export function listOverlappingTokens(queryable: Queryable, name: string, now: number): Agent[] {
  return listUnrevokedRows(queryable, name)
    .filter(({ expiresAt }) => expiresAt !== null && expiresAt > now)
    .map(toAgent);
}

/** The result may have expired. */
export function findActiveAgentByTokenHash(queryable: Queryable, tokenHash: string): Agent | undefined {
  const row = findTokenRowByHash(queryable, tokenHash);
  return row?.revokedAt === null ? toAgent(row) : undefined;
}

export function findActiveAgentByName(queryable: Queryable, name: string): Agent | undefined {
  const row = listRowsByName(queryable, name).find(isCurrentToken);
  return row && toAgent(row);
}

/** Ordered by name, in any letter case. */
export function listActiveAgents({ tables }: Queryable): Agent[] {
  return [...sortCurrentAgents(tables.agents)];
}

/** Includes revoked agents. */
export function findStoredAgentName(queryable: Queryable, name: string): string | undefined {
  return listRowsByName(queryable, name)[0]?.name;
}

/** Includes revoked tokens. */
export function findAgentByTokenId({ tables }: Queryable, tokenId: number): Agent | undefined {
  const row = tables.agents.find(tokenId);
  return row && toAgent(row);
}

export function isTokenRevoked({ tables }: Queryable, tokenId: number, now: number): boolean {
  const row = tables.agents.find(tokenId);
  return row !== undefined && (row.revokedAt !== null || (row.expiresAt !== null && row.expiresAt <= now));
}

export function insertAgent(
  transaction: Transaction,
  agent: AgentOptions & { name: string; tokenHash: string; addedAt: number },
): void {
  const { name, tokenHash, addedAt } = agent;
  const tokenId = transaction.allocateId("agents");
  transaction.put("agents", {
    tokenId,
    name,
    tokenHash,
    ...toOptionColumns(agent),
    addedAt,
    revokedAt: null,
    originalTokenId: null,
    expiresAt: null,
    lastUsedAt: null,
  });
}

/** Adds a token with the options of `agent`. No earlier token of that agent is valid after `expiresAt`. */
export function replaceAgentToken(transaction: Transaction, agent: Agent, tokenHash: string, expiresAt: number): void {
  const currentRow = transaction.tables.agents.find(agent.tokenId)!;
  for (const row of listUnrevokedRows(transaction, agent.name))
    if (row.expiresAt === null || row.expiresAt > expiresAt) transaction.put("agents", { ...row, expiresAt });
  transaction.put("agents", {
    ...currentRow,
    tokenId: transaction.allocateId("agents"),
    tokenHash,
    originalTokenId: currentRow.originalTokenId ?? currentRow.tokenId,
    lastUsedAt: null,
  });
}

export function saveLastUse(transaction: Transaction, tokenId: number, lastUsedAt: number): void {
  transaction.put("agents", { ...transaction.tables.agents.find(tokenId)!, lastUsedAt });
}

export function updateAgentOptions(transaction: Transaction, name: string, options: AgentOptions): void {
  for (const row of listUnrevokedRows(transaction, name))
    transaction.put("agents", { ...row, ...toOptionColumns(options) });
}

export function markAgentRevoked(transaction: Transaction, name: string, revokedAt: number): void {
  for (const row of listUnrevokedRows(transaction, name)) transaction.put("agents", { ...row, revokedAt });
}

export function listAgentNamesByAge({ tables }: Queryable): string[] {
  const rows = [...tables.agents.listLoaded()].sort((first, second) => first.tokenId - second.tokenId);
  return [...new Set(rows.map(({ name }) => name.toLowerCase()))];
}
