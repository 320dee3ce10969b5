import type { DigestItem, InitiativeRecord, PhaseStatus } from "../../src/contracts/initiatives/initiative";
import { getOpenQuestion } from "../../src/domain/initiatives/edits";
import type { Initiatives } from "../../src/domain/initiatives/initiatives";
import { formatUsd } from "../../src/lib/money";
import { formatCount, formatInline } from "../../src/lib/text";
import { addInitiativeCost, addInitiativeCosts } from "../../src/reporting/initiative-costs";
import type { Summaries } from "../../src/reporting/summaries/summaries";
import { joinLines } from "../telegram/formatting";
import type { Command } from "./command";
import { isInitiativeEdit, runInitiativeEdit } from "./initiative-edits";

const MAX_LISTED_INITIATIVES = 15;
const MAX_LISTED_PHASES = 30;
const PHASE_ICONS: Record<PhaseStatus, string> = { pending: "▫️", "in-progress": "▶️", done: "✅", blocked: "⛔" };

export interface InitiativesCommandDependencies {
  initiatives: Initiatives;
  summaries: Summaries;
}

function formatInitiative(
  { id, title, phases, currentPhaseIndex, costUsd }: InitiativeRecord,
  flag: DigestItem | undefined,
): string {
  const phase = phases[currentPhaseIndex];
  return joinLines(
    `• ${formatInline(title, 60)} (${id})${costUsd > 0 ? ` · ${formatUsd(costUsd)}` : ""}`,
    phase && `   Phase ${currentPhaseIndex + 1} of ${phases.length}: ${formatInline(phase.name, 40)} (${phase.status})`,
    flag && `   ⚑ ${flag.reason}: ${formatInline(flag.detail, 100)}`,
  );
}

function formatInitiativeDetails(initiative: InitiativeRecord): string {
  const { id, title, status, description, owner, phases, nextCheckAt, costUsd } = initiative;
  const question = getOpenQuestion(initiative);
  return joinLines(
    `${formatInline(title, 200)} (${id}) is ${status}.`,
    description !== "" && formatInline(description, 500),
    owner && `Owner: ${owner}`,
    `Cost: ${formatUsd(costUsd)}, from calls tagged initiative=${id}`,
    question && `⚑ ${formatInline(question, 500)}`,
    nextCheckAt && `Next check: ${nextCheckAt}`,
    ...phases
      .slice(0, MAX_LISTED_PHASES)
      .map((phase) => `${PHASE_ICONS[phase.status]} ${formatInline(phase.name, 60)}: ${phase.status}`),
    phases.length > MAX_LISTED_PHASES && `…and more. \`purser initiatives show ${id}\` lists them all.`,
  );
}

export function createInitiativesCommand({ initiatives, summaries }: InitiativesCommandDependencies): Command {
  return {
    name: "initiatives",
    usage: "[id | add | advance | phase | edit]",
    description: "Active initiatives, and which need attention",
    changesState: isInitiativeEdit,
    async run(argumentText) {
      if (argumentText !== "") {
        const initiative = isInitiativeEdit(argumentText)
          ? runInitiativeEdit(initiatives, argumentText)
          : initiatives.get(argumentText.toLowerCase());
        return formatInitiativeDetails(await addInitiativeCost(summaries, await initiative));
      }
      const activeInitiatives = await initiatives.list({ status: "active" });
      if (activeInitiatives.length === 0) return "No initiative is active.";
      const flagsById = new Map((await initiatives.getDigest()).map((item) => [item.initiativeId, item]));
      const listedInitiatives = activeInitiatives
        .toSorted((a, b) => Number(flagsById.has(b.id)) - Number(flagsById.has(a.id)))
        .slice(0, MAX_LISTED_INITIATIVES);
      const omittedCount = activeInitiatives.length - listedInitiatives.length;
      return joinLines(
        `${formatCount(activeInitiatives.length, "active initiative")}, ${flagsById.size} flagged`,
        ...(await addInitiativeCosts(summaries, listedInitiatives)).map((initiative) =>
          formatInitiative(initiative, flagsById.get(initiative.id)),
        ),
        omittedCount > 0 && `…and ${omittedCount} more. \`purser initiatives\` lists them all.`,
      );
    },
  };
}
