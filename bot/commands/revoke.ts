import type { Agents } from "../../src/domain/auth/agents";
import { tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import { formatInlineList, quoteInline } from "../../src/lib/text";
import { getActorName } from "../telegram/command-sender";
import { joinLines } from "../telegram/formatting";
import type { Command } from "./command";

const MAX_AGENTS_SHOWN = 30;

export interface RevokeCommandDependencies {
  agents: Agents;
}

export function createRevokeCommand({ agents }: RevokeCommandDependencies): Command {
  return {
    name: "revoke",
    usage: "AGENT",
    description: "Revoke an agent's token, such as after a leak",
    changesState: true,
    async run(argumentText, sender): Promise<string> {
      const name = tokenizeCommand(argumentText)
        .join(" ")
        .replace(/^agent\s*:\s*/i, "");
      if (!agents.find(name)) {
        const names = agents.list().map((agent) => agent.name);
        return joinLines(
          name
            ? `${quoteInline(name, 80)} is not an agent with a valid token. Nothing was revoked.`
            : "Send /revoke AGENT.",
          `Agents: ${formatInlineList(names, MAX_AGENTS_SHOWN) || "none"}.`,
        );
      }
      const revokedName = await agents.revoke(name, getActorName(sender));
      return joinLines(
        `🔑 Revoked: every token of ${revokedName}. Its caps and history are kept.`,
        `For a new token, run in a terminal: purser agents add ${revokedName}`,
      );
    },
  };
}
