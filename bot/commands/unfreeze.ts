import { formatScope } from "../../src/domain/alerts/templates/operator-terms";
import type { Scopes } from "../../src/domain/auth/scopes";
import { tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import type { Freezes } from "../../src/domain/spend/freezes";
import { formatInlineList } from "../../src/lib/text";
import type { Command, CommandResult } from "./command";

const MAX_SCOPE_BUTTONS = 10;

export interface UnfreezeCommandDependencies {
  freezes: Freezes;
  scopes: Scopes;
}

export function createUnfreezeCommand({ freezes, scopes }: UnfreezeCommandDependencies): Command {
  return {
    name: "unfreeze",
    usage: "[target]",
    description: "Remove one freeze (PIN)",
    changesState: true,
    async run(argumentText): Promise<CommandResult> {
      const target = tokenizeCommand(argumentText).join(" ");
      const frozenScopes = freezes.list().map(({ scope }) => scope);
      if (frozenScopes.length === 0) return "Nothing is frozen.";
      const defaultScopes = frozenScopes.includes("all") ? ["all"] : frozenScopes;
      const requestedScopes = target
        ? await scopes.readScopes(target, () => scopes.findMatches(target))
        : defaultScopes;
      const candidates = frozenScopes.filter((scope) => requestedScopes.includes(scope));
      if (candidates.length <= 1) return { plan: { action: "unfreeze", scope: candidates[0] ?? target } };
      return {
        text: `Which one? Frozen: ${formatInlineList(candidates.map(formatScope), MAX_SCOPE_BUTTONS)}.`,
        actions: candidates
          .slice(0, MAX_SCOPE_BUTTONS)
          .map((scope) => ({ kind: "plan", label: `Unfreeze ${scope}`, request: { action: "unfreeze", scope } })),
      };
    },
  };
}
