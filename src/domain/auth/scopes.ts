import { getKeyVariableName } from "../../config/environment";
import { parseTagPair } from "../../contracts/tags";
import type { Store } from "../../db/store";
import { createValidationError, hasErrorCode } from "../../lib/errors";
import { sanitizeLine } from "../../lib/text";
import type { BudgetWindows } from "../spend/budget-windows";
import type { Budgets } from "../spend/budgets";
import type { Doors } from "../spend/doors";
import type { Freezes } from "../spend/freezes";
import {
  buildTagScope,
  getScopeName,
  getWildcardScope,
  isTagScope,
  isWildcardScope,
  listTagScopes,
  listTokenScopes,
  parseTagScope,
  type Scope,
  type TagScope,
} from "../spend/scope";
import type { TagTotals } from "../spend/tag-totals";
import type { Agents, Caller } from "./agents";
import type { ChildTokens } from "./child-tokens";

export interface ScopesDependencies {
  store: Pick<Store, "read">;
  budgets: Budgets;
  tagTotals: TagTotals;
  windows: BudgetWindows;
  doors: Doors;
  freezes: Freezes;
  agents: Agents;
  childTokens: ChildTokens;
  /** Provider keys, by environment variable name. */
  keys: ReadonlyMap<string, string>;
  hasFlow(flowId: string): boolean;
}

const SCOPE_KIND_ORDER = ["all", "key", "agent", "tag", "flow", "token"];
const MAX_SUGGESTED_SCOPES = 30;
const MAX_LISTED_TAG_SCOPES = 20;
const MAX_VALUES_PER_WILDCARD = 5;

const getKindIndex = (scope: Scope): number => SCOPE_KIND_ORDER.findIndex((kind) => scope.startsWith(kind));

const sortScopes = (scopes: Iterable<Scope>): Scope[] =>
  [...new Set(scopes)].sort((a, b) => getKindIndex(a) - getKindIndex(b) || a.localeCompare(b));

const parseTagTarget = (pair: string): TagScope =>
  buildTagScope(...parseTagPair(pair, "scope", { allowWildcard: true }));

/** A tag need not have been used, so that a customer can be capped or frozen before its first call. */
function findTagScopes(pair: string): Scope[] {
  try {
    return [parseTagTarget(pair)];
  } catch (error) {
    if (!hasErrorCode(error, "bad_request")) throw error;
    return [];
  }
}

/** Resolves user input to existing scopes, so that a cap or freeze with a mistyped target is rejected. */
export class Scopes {
  constructor(private readonly dependencies: ScopesDependencies) {}

  /**
   * For resolving the scopes that `text` names outside a write. Only a flow needs the database, so any other scope can
   * be frozen while the database is unreachable.
   */
  async readScopes<Result>(text: string, resolveScopes: () => Result): Promise<Result> {
    return /\bflow\b/i.test(text) ? this.dependencies.store.read(resolveScopes) : resolveScopes();
  }

  /** `target` is a scope or an unprefixed name, case-insensitive. An unprefixed name can match a key and an agent. */
  findMatches(target: string): Scope[] {
    const { agents, childTokens, hasFlow } = this.dependencies;
    const [, prefix, name = ""] = /^(?:(key|agent|flow|tag|token)\s*:\s*)?(.*)$/is.exec(target.trim())!;
    const kind = prefix?.toLowerCase();
    const lowerCaseName = name.toLowerCase();
    if (!kind && lowerCaseName === "all") return ["all"];
    if (kind === "flow") return hasFlow(name) ? [`flow:${name}`] : [];
    if (kind === "token") return childTokens.has(lowerCaseName) ? [`token:${lowerCaseName}`] : [];
    if (kind === "tag") return findTagScopes(name);

    const keyRefs = kind === "agent" ? [] : this.findKeyRefs(lowerCaseName, { matchDoorName: kind === undefined });
    const scopes = keyRefs.map((keyRef): Scope => `key:${keyRef}`);
    const agentName = kind === "key" ? undefined : agents.findCanonicalName(name);
    if (agentName) scopes.push(`agent:${agentName}`);
    return scopes;
  }

  /** Returns the only scope that `target` matches. Otherwise throws `invalid_argument` for `field`. */
  resolve(target: string, field = "scope"): Scope {
    const [scope, otherScope] = this.findMatches(target);
    if (scope && !otherScope) return scope;
    if (scope) throw createValidationError(field, `"${target}" could mean ${scope} or ${otherScope}. Specify one.`);
    // This throws with the reason why the tag is invalid.
    if (/^\s*tag\s*:/i.test(target)) parseTagTarget(target.slice(target.indexOf(":") + 1));
    const knownScopes = this.listActive().slice(0, MAX_SUGGESTED_SCOPES).join(", ");
    throw createValidationError(field, `"${sanitizeLine(target, 100)}" is not a known scope. Known: ${knownScopes}.`);
  }

  /** `all`, the keys and agents in use, the first tags that have a cap or a freeze, and other frozen scopes. */
  listActive(): Scope[] {
    const { budgets, doors, freezes, agents } = this.dependencies;
    const frozenScopes = freezes.list().map(({ scope }) => scope);
    const cappedTags = budgets.listTagCaps().map(({ scope }) => scope as Scope);
    const tagScopes = new Set([
      ...cappedTags.filter(isWildcardScope),
      ...frozenScopes.filter(isTagScope),
      ...cappedTags,
    ]);
    return sortScopes([
      "all",
      ...doors.listPaid().map(({ keyRef }): Scope => `key:${keyRef}`),
      ...agents.list().map(({ name }): Scope => `agent:${name}`),
      ...budgets.listScopesInUse(),
      ...[...tagScopes].slice(0, MAX_LISTED_TAG_SCOPES),
      ...frozenScopes.filter((scope) => !isTagScope(scope)),
    ]);
  }

  /** `listActive`, and the values that have spent the most under each wildcard cap. */
  async listWithTopValues(): Promise<Scope[]> {
    const { budgets, windows, tagTotals } = this.dependencies;
    const wildcardCaps = budgets.listTagCaps().filter(({ scope }) => isWildcardScope(scope));
    const topScopes: Scope[] = [];
    for (const cap of wildcardCaps.slice(0, MAX_LISTED_TAG_SCOPES)) {
      const window = windows.getCurrent().find(({ name }) => name === cap.window)!;
      const { key } = parseTagScope(cap.scope as TagScope);
      topScopes.push(...(await tagTotals.listTopScopes(key, window, MAX_VALUES_PER_WILDCARD)));
    }
    return sortScopes([...this.listActive(), ...[...new Set(topScopes)].slice(0, MAX_LISTED_TAG_SCOPES)]);
  }

  /** The admin sees every listed scope. An agent sees `all`, the keys, and the scopes that all of its calls have. */
  async listVisibleTo({ isAdmin, name, tags, childToken }: Caller): Promise<Scope[]> {
    if (isAdmin) return this.listWithTopValues();
    const { budgets } = this.dependencies;
    const isVisible = (scope: Scope): boolean =>
      scope === "all" || scope.startsWith("key:") || scope === `agent:${name}`;
    return [
      ...this.listActive().filter(isVisible),
      ...listTagScopes(tags).filter((scope) => budgets.hasCap(scope) || budgets.hasCap(getWildcardScope(scope))),
      ...(childToken ? listTokenScopes(childToken.id) : []),
    ];
  }

  /** Every `keyRef` that a live door uses, or that has a cap, a freeze or recorded spend. */
  listKeysInUse(): string[] {
    const { budgets, doors, freezes } = this.dependencies;
    const scopes = [
      ...doors.listPaid().map(({ keyRef }): Scope => `key:${keyRef}`),
      ...budgets.listScopesInUse(),
      ...freezes.list().map(({ scope }) => scope),
    ];
    return sortScopes(scopes.filter((scope) => scope.startsWith("key:"))).map(getScopeName);
  }

  private findKeyRefs(name: string, { matchDoorName }: { matchDoorName: boolean }): string[] {
    const { doors, keys } = this.dependencies;
    if (!/^[\w.-]+$/.test(name)) return [];
    // Comparing variable names accepts an underscore for a dash or a dot.
    const variableName = getKeyVariableName(name);
    const matchesName = (keyRef: string): boolean => getKeyVariableName(keyRef) === variableName;
    // A door's name resolves to its key, because freezing that key is what stops the door.
    const doorKeyRef = matchDoorName ? doors.find(name)?.keyRef : undefined;
    const usedKeyRef = this.listKeysInUse().find(matchesName);
    if (doorKeyRef ?? usedKeyRef)
      return [...new Set([doorKeyRef, usedKeyRef])].filter((keyRef) => keyRef !== undefined);

    const unusedKeyRef = doors.list().find(({ keyRef }) => matchesName(keyRef))?.keyRef;
    if (unusedKeyRef) return [unusedKeyRef];
    return keys.has(variableName) ? [name] : [];
  }
}
