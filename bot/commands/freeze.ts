import type { WriteOperation } from "../../src/db/store";
import { formatScope } from "../../src/domain/alerts/templates/operator-terms";
import type { Scopes } from "../../src/domain/auth/scopes";
import type { Freezes } from "../../src/domain/spend/freezes";
import { hasErrorCode } from "../../src/lib/errors";
import type { Health } from "../../src/lib/health";
import { quoteInline } from "../../src/lib/text";
import { type CommandSender, getActorName } from "../telegram/command-sender";
import { explainError, joinLines } from "../telegram/formatting";
import type { MenuEntry } from "./command";
import { type FreezeArguments, parseFreezeArguments } from "./freeze-arguments";

/** /freeze is not a `Command`: handlers call `freezeTarget` synchronously, before any write or reply. */
export const FREEZE_MENU_ENTRY: MenuEntry = {
  name: "freeze",
  usage: "[target] [reason]",
  description: "Stop all paid calls now, or one key's, agent's or tag's",
};

export interface FreezeDependencies {
  health: Health;
  freezes: Freezes;
  scopes: Scopes;
}

/** Blocks admission at once, and resolves with the reply text after the freeze and `markHandled` have committed. */
export async function freezeTarget(
  { health, freezes, scopes }: FreezeDependencies,
  target: string | FreezeArguments,
  sender: CommandSender,
  markHandled: WriteOperation<void>,
): Promise<string> {
  const {
    scopes: frozenScopes,
    reason,
    unknownTarget,
  } = typeof target === "string" ? await scopes.readScopes(target, () => parseFreezeArguments(target, scopes)) : target;
  const scopeNames = frozenScopes.map(formatScope).join(" and ");
  const note =
    unknownTarget === undefined
      ? reason && `Reason: ${quoteInline(reason, 200)}`
      : `${quoteInline(unknownTarget, 80)} is not a known key, agent or flow, so all is frozen instead.`;
  try {
    const results = await Promise.all(
      frozenScopes.map((scope) => freezes.freeze({ scope, actor: getActorName(sender), reason }, markHandled)),
    );
    const hasNewFreeze = results.some(({ alreadyFrozen }) => !alreadyFrozen);
    const effect = `No new paid call is admitted${frozenScopes.includes("all") ? "" : " there"}.`;
    const headline = `🧊 ${hasNewFreeze ? "Frozen" : "Already frozen"}: ${scopeNames}. ${effect}`;
    return joinLines(headline, note, `To undo it with the PIN: /unfreeze ${formatScope(frozenScopes[0]!)}`);
  } catch (error) {
    const warning = hasErrorCode(error, "storage_failed")
      ? `${error.message} The freeze applies while Purser runs, and is stored as soon as possible. Check /status after a restart.`
      : `It could not be stored: ${explainError(error, health)} Send /freeze again in a moment.`;
    return joinLines(`🧊 Frozen: ${scopeNames}, but only in memory.`, note, warning);
  }
}
