import type { ChatReport } from "../../src/reporting/chat-report";
import type { Command } from "./command";

export interface SpendCommandDependencies {
  buildChatReport: (argumentText: string) => Promise<ChatReport>;
  buildChatCallList: (argumentText: string) => Promise<string>;
}

export function createSpendCommand({ buildChatReport }: SpendCommandDependencies): Command {
  return {
    name: "spend",
    usage: "[week | month | a date] [model | by TAG | an agent] [csv]",
    description: "Spend breakdown, with a chart",
    async run(argumentText) {
      const { text, png, document } = await buildChatReport(argumentText);
      return { text, image: png, document };
    },
  };
}

export function createCallsCommand({ buildChatCallList }: SpendCommandDependencies): Command {
  return {
    name: "calls",
    usage: "[period] [agent] [TAG=VALUE] [cost]",
    description: "The latest or the most expensive calls",
    run: (argumentText) => buildChatCallList(argumentText),
  };
}
