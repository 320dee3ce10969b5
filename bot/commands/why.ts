import type { Insights } from "../../src/reporting/insights/insights";
import { formatInsights, parseWhyArguments } from "../../src/reporting/insights/why-command";
import type { Command } from "./command";

export interface WhyCommandDependencies {
  insights: Insights;
}

const MAX_FINDINGS_SHOWN = 5;

export function createWhyCommand({ insights }: WhyCommandDependencies): Command {
  return {
    name: "why",
    usage: "[yesterday | week | a date] [an agent]",
    description: "Why spend differs from the usual",
    async run(argumentText) {
      const request = parseWhyArguments(argumentText);
      return `🔎 ${formatInsights(await insights.explainSpend(request), request, MAX_FINDINGS_SHOWN)}`;
    },
  };
}
