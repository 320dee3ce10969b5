import type { Command } from "commander";
import { InitiativesClient } from "../../client/initiatives";
import type {
  Initiative,
  InitiativeDigest,
  InitiativeList,
  InitiativePatch,
  InitiativeRecord,
  PhaseStatus,
} from "../../contracts/initiatives/initiative";
import { appendPhases, TEXT_EDITS } from "../../contracts/initiatives/text-edits";
import { createValidationError } from "../../lib/errors";
import { formatUsd } from "../../lib/money";
import { sanitizeLine } from "../../lib/text";
import { addExamples, addJsonOption, type JsonOption, printLine, printResult } from "../output";
import { formatTable } from "../table";
import { connectToWorker } from "../worker-connection";

interface AddOptions extends JsonOption {
  phase: string[];
  owner?: string;
  description?: string;
}

const normalizeId = (id: string): string => id.trim().toLowerCase();

function listAttentionNotes({ needsUser, needsUserReason = "your decision", blockers }: Initiative): string[] {
  return [...(needsUser ? [`Needs: ${needsUserReason}`] : []), ...blockers.map((blocker) => `Blocked: ${blocker}`)];
}

function renderInitiativeList({ initiatives }: InitiativeList): string {
  if (initiatives.length === 0) return "No initiatives.";
  const rows = initiatives.map((initiative) => {
    const { id, title, status, phases, currentPhaseIndex: index, lastTouchedAt, owner = "", costUsd } = initiative;
    const phase = `${index + 1}/${phases.length} ${phases[index]!.name}`;
    const notes = status === "active" ? listAttentionNotes(initiative).join(" ") : "";
    return [id, title, status, phase, owner, formatUsd(costUsd), lastTouchedAt.slice(0, 10), notes].map((cell) =>
      sanitizeLine(cell),
    );
  });
  return formatTable(["Initiative", "Title", "Status", "Phase", "Owner", ">Cost", "Touched", "Notes"], rows);
}

function renderDigest({ items }: InitiativeDigest): string {
  if (items.length === 0) return "No initiative needs you.";
  const rows = items.map(({ initiativeId, title, reason, detail }) =>
    [initiativeId, title, reason, detail].map((cell) => sanitizeLine(cell)),
  );
  return formatTable(["Initiative", "Title", "Reason", "Detail"], rows);
}

function renderInitiative(initiative: InitiativeRecord): string {
  const { id, title, status, description, phases, links, nextCheckAt, owner, costUsd } = initiative;
  const lines = [
    `${title} (${id}) is ${status}.`,
    description,
    owner && `Owner: ${owner}`,
    `Cost: ${formatUsd(costUsd)}, from calls tagged initiative=${id}`,
    ...listAttentionNotes(initiative),
    nextCheckAt && `Next check: ${nextCheckAt}`,
    ...links.map(({ type, label, url, ref }) => `Link: ${label} (${type}) ${url ?? ref ?? ""}`),
  ];
  const rows = phases.map((phase) =>
    [phase.id, phase.name, phase.status, phase.summary ?? ""].map((cell) => sanitizeLine(cell)),
  );
  return [
    ...lines.flatMap((line) => (line ? sanitizeLine(line) : [])),
    "",
    formatTable(["Phase", "Name", "Status", "Summary"], rows),
  ].join("\n");
}

async function printInitiative(
  options: JsonOption,
  request: (client: InitiativesClient) => Promise<InitiativeRecord>,
): Promise<void> {
  printResult(await request(new InitiativesClient(await connectToWorker())), options, renderInitiative);
}

function addInitiative(id: string, title: string, options: AddOptions): Promise<void> {
  const { phase: phaseNames, owner, description } = options;
  const phases = appendPhases([], phaseNames);
  return printInitiative(options, (client) =>
    client.create({ id: normalizeId(id), title, phases, owner, description }),
  );
}

function defineEditCommand(command: Command): void {
  const edits: { name: string; text: string }[] = [];
  for (const [name, { valueName, description }] of Object.entries(TEXT_EDITS)) {
    command.option(`--${name} <${valueName}>`, description);
    // Each occurrence is an edit, so that `--blocker` and `--add-phase` can be repeated.
    command.on(`option:${name}`, (text: string) => edits.push({ name, text }));
  }
  command.action((id: string, options: JsonOption) => {
    if (edits.length === 0)
      throw createValidationError("edit", `requires at least one of --${Object.keys(TEXT_EDITS).join(", --")}`);
    return printInitiative(options, async (client) => {
      const current = await client.get(normalizeId(id));
      const patch: InitiativePatch = {};
      for (const { name, text } of edits)
        Object.assign(patch, TEXT_EDITS[name]!.buildPatch(text, { ...current, ...patch } as Initiative));
      return client.update(current.id, patch);
    });
  });
}

export function defineCommand(command: Command): void {
  addExamples(command, [
    "initiatives",
    "initiatives digest",
    'initiatives add launch "Launch the newsletter" --phase Plan Build --owner scout',
    "initiatives advance launch",
    'initiatives edit launch --needs "Choose a name"',
    "initiatives show launch",
    "initiatives phase launch build done",
  ]);
  addJsonOption(command.command("list", { isDefault: true }))
    .description("List initiatives, most recently touched first")
    .allowExcessArguments(false)
    .option("--status <status>", "active, completed, archived or abandoned")
    .action(async ({ status, ...options }: JsonOption & { status?: string }) =>
      printResult(
        await (await connectToWorker()).get<InitiativeList>("/initiatives", { status }),
        options,
        renderInitiativeList,
      ),
    );
  addJsonOption(command.command("digest"))
    .description("List the initiatives that need attention")
    .action(async (options: JsonOption) =>
      printResult(await (await connectToWorker()).get<InitiativeDigest>("/initiatives/digest"), options, renderDigest),
    );
  addJsonOption(command.command("show <id>"))
    .description("Show one initiative and its phases")
    .action((id: string, options: JsonOption) => printInitiative(options, (client) => client.get(normalizeId(id))));
  addJsonOption(command.command("add <id> <title>"))
    .description("Create an initiative")
    .allowExcessArguments(false)
    .requiredOption("--phase <name...>", "its phases, in order")
    .option("--owner <agent>", "the agent that may update it")
    .option("--description <text>", "what it is for")
    .action(addInitiative);
  defineEditCommand(
    addJsonOption(command.command("edit <id>")).description("Change an initiative").allowExcessArguments(false),
  );
  addJsonOption(command.command("advance <id>"))
    .description("Start the current phase, or finish it and start the next")
    .action((id: string, options: JsonOption) => printInitiative(options, (client) => client.advance(normalizeId(id))));
  addJsonOption(command.command("phase <id> <phaseId> <status>"))
    .description("Set a phase to pending, in-progress, done or blocked")
    .action((id: string, phaseId: string, status: PhaseStatus, options: JsonOption) =>
      printInitiative(options, (client) => client.setPhase(normalizeId(id), phaseId, status)),
    );
  command
    .command("remove <id>")
    .description("Remove an initiative")
    .action(async (id: string) => {
      const removed = await new InitiativesClient(await connectToWorker()).remove(normalizeId(id));
      printLine(`Removed initiative ${removed.id}.`);
    });
}
