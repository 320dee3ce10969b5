import { TAG_WILDCARD } from "../../contracts/tag-wildcard";
import type { Tags } from "../../contracts/tags";

export type TagScope = `tag:${string}=${string}`;

/** The set of calls that a cap or a freeze applies to. */
export type Scope = "all" | `key:${string}` | `agent:${string}` | `flow:${string}` | `token:${string}` | TagScope;

export interface Spender {
  agent: string;
  /** Null on a free door. */
  keyRef: string | null;
  flowId: string | null;
  /** Null if the agent's own token was used. */
  childTokenId: string | null;
}

export interface TaggedSpender extends Spender {
  tags: Tags | null;
}

/**
 * The id of a child token is its parent's id, this separator and a random part. The first parent is an agent's token.
 * So a call names every budget that it counts in, even after those tokens have been deleted.
 */
export const TOKEN_ID_SEPARATOR = "-";

/** The scopes of a child token's ancestors, outermost first, and then its own. */
export function listTokenScopes(childTokenId: string): Scope[] {
  const parts = childTokenId.split(TOKEN_ID_SEPARATOR);
  return parts.slice(1).map((_, index): Scope => `token:${parts.slice(0, index + 2).join(TOKEN_ID_SEPARATOR)}`);
}

/** A new string is hashed at each lookup, so the scopes of agents and keys, which are few, are built once. */
function createScopeInterner(kind: "key" | "agent"): (name: string) => Scope {
  const scopesByName = new Map<string, Scope>();
  return (name) => scopesByName.get(name) ?? scopesByName.set(name, `${kind}:${name}`).get(name)!;
}

const getKeyScope = createScopeInterner("key");
const getAgentScope = createScopeInterner("agent");

/** The scopes that apply to a call, except those of its tags. None applies to a call on a free door. */
export function getScopes({ agent, keyRef, flowId, childTokenId }: Spender): Scope[] {
  if (keyRef === null) return [];
  const scopes: Scope[] = ["all", getKeyScope(keyRef), getAgentScope(agent)];
  if (flowId !== null) scopes.push(`flow:${flowId}`);
  if (childTokenId !== null) scopes.push(...listTokenScopes(childTokenId));
  return scopes;
}

/** A scope ignores the letter case of a value, so that another spelling evades no cap or freeze. */
export const normalizeTagValue = (value: string): string => value.toLowerCase();

export const buildTagScope = (key: string, value: string): TagScope => `tag:${key}=${normalizeTagValue(value)}`;

export function listTagScopes(tags: Tags | null): TagScope[] {
  return Object.entries(tags ?? {}).map(([key, value]) => buildTagScope(key, value));
}

export function parseTagScope(scope: TagScope): { key: string; value: string } {
  const index = scope.indexOf("=");
  return { key: scope.slice("tag:".length, index), value: scope.slice(index + 1) };
}

export const getWildcardScope = (scope: TagScope): TagScope => buildTagScope(parseTagScope(scope).key, TAG_WILDCARD);

export const isTagScope = (scope: string): scope is TagScope => scope.startsWith("tag:");

export const isWildcardScope = (scope: string): boolean => isTagScope(scope) && scope === getWildcardScope(scope);

export const isFlowScope = (scope: Scope): scope is `flow:${string}` => scope.startsWith("flow:");

export const isTokenScope = (scope: Scope): scope is `token:${string}` => scope.startsWith("token:");

/** Whether an agent created the scope and its budget. There can be any number of these, and they raise no cap alerts. */
export const isTransientScope = (scope: Scope): boolean => isFlowScope(scope) || isTokenScope(scope);

/** Whether the totals of `scope` are always in memory, so that reading them needs no `store.read`. */
export const isResidentScope = (scope: Scope): boolean => !isTransientScope(scope) && !isTagScope(scope);

/** The name after the colon, such as "scout" for `agent:scout`. */
export const getScopeName = (scope: Scope): string => scope.slice(scope.indexOf(":") + 1);
