import {
  type BudgetList,
  type BudgetQuery,
  type BudgetView,
  budgetListSchema,
  budgetQuerySchema,
  capsLogPageSchema,
  capsLogQuerySchema,
  freezeRequestSchema,
  freezeResponseSchema,
} from "../../contracts/budgets";
import { selectPage } from "../../contracts/list-page";
import type { Store } from "../../db/store";
import { type Caller, getActorName } from "../../domain/auth/agents";
import type { Scopes } from "../../domain/auth/scopes";
import type { FlowReader } from "../../domain/flows/flow-reader";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Budgets } from "../../domain/spend/budgets";
import type { CapsLog } from "../../domain/spend/caps-log";
import type { Freezes } from "../../domain/spend/freezes";
import { isTagScope, type Scope } from "../../domain/spend/scope";
import { buildBudgetViews, rankScopesByUsage } from "../../domain/spend/views";
import { PurserError } from "../../lib/errors";
import { AGENT_ACCESS, type App } from "../app";

export interface BudgetRouteDependencies {
  store: Store;
  budgets: Budgets;
  windows: BudgetWindows;
  freezes: Freezes;
  capsLog: CapsLog;
  scopes: Scopes;
  flowReader: FlowReader;
}

// A freeze is never rejected for its reason. This bounds the time that sanitizing the reason takes.
const MAX_REASON_INPUT_LENGTH = 4096;

export function registerBudgetRoutes(app: App, dependencies: BudgetRouteDependencies): void {
  const { store, budgets, windows, freezes, capsLog, scopes, flowReader } = dependencies;

  async function listVisibleBudgets(caller: Caller, query: BudgetQuery = {}): Promise<BudgetList> {
    const listedScopes = await scopes.listVisibleTo(caller);
    const controllerId = caller.isAdmin ? undefined : caller.name;
    const { flows } = await flowReader.listFlows({ status: "live", controllerId });
    const flowScopes = flows.map(({ flowId }): Scope => `flow:${flowId}`);
    return store.read(() => {
      for (const scope of flowScopes) budgets.prefetch(scope);
      const visibleScopes = new Set([...listedScopes, ...flowScopes.filter((scope) => budgets.hasCap(scope))]);
      const sortedScopes =
        query.sort === "usage" ? rankScopesByUsage(dependencies, [...visibleScopes]) : [...visibleScopes];
      const { page, total } = selectPage(sortedScopes, (scope) => scope, query);
      const views = buildBudgetViews({ budgets, freezes, windows }, page);
      return { budgets: views, total: Object.keys(query).length > 0 ? total : undefined };
    });
  }

  /** Any caller can read the budget of a tag that it names, as it could by sending a call with that tag. */
  async function findVisibleBudgets(caller: Caller, target: string): Promise<BudgetView[]> {
    const matches = await scopes.readScopes(target, () =>
      caller.isAdmin ? [scopes.resolve(target)] : scopes.findMatches(target),
    );
    if (caller.isAdmin || matches.some(isTagScope)) return store.read(() => buildBudgetViews(dependencies, matches));
    return (await listVisibleBudgets(caller)).budgets.filter(({ scope }) => matches.includes(scope as Scope));
  }

  app.post(
    "/routing-spend/freeze",
    {
      config: { ...AGENT_ACCESS, isUrgent: true },
      schema: { summary: "Stop new paid calls", body: freezeRequestSchema, response: { 200: freezeResponseSchema } },
    },
    async ({ body, caller }) => {
      const target = body.scope ?? "all";
      const matchingScopes = await scopes.readScopes(target, () => scopes.findMatches(target));
      if (matchingScopes.length === 0)
        throw new PurserError("not_found", `scope: "${body.scope}" is not a known scope. Nothing was frozen.`);
      if (!caller.isAdmin) freezes.assertWithinAgentLimit(matchingScopes[0]!, getActorName(caller));
      const results = await Promise.all(
        matchingScopes.map((scope) =>
          freezes.freeze({
            scope,
            actor: getActorName(caller),
            reason: body.reason?.slice(0, MAX_REASON_INPUT_LENGTH),
          }),
        ),
      );
      return { ...results[0]!, frozen: true, scopes: matchingScopes };
    },
  );

  app.get(
    "/routing-spend/caps",
    {
      config: AGENT_ACCESS,
      schema: {
        summary: "List budgets with their caps",
        querystring: budgetQuerySchema,
        response: { 200: budgetListSchema },
      },
    },
    async ({ caller, query: { scope, ...query } }) =>
      scope === undefined ? listVisibleBudgets(caller, query) : { budgets: await findVisibleBudgets(caller, scope) },
  );

  app.get(
    "/routing-spend/caps/log",
    {
      schema: {
        summary: "List commits and freezes, newest first",
        querystring: capsLogQuerySchema,
        response: { 200: capsLogPageSchema },
      },
    },
    async ({ query }) => ({ entries: await capsLog.list(query) }),
  );
}
