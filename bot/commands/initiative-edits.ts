import type { Initiative } from "../../src/contracts/initiatives/initiative";
import {
  initiativePatchSchema,
  newInitiativeSchema,
  phaseChangeSchema,
} from "../../src/contracts/initiatives/requests";
import { appendPhases, TEXT_EDITS } from "../../src/contracts/initiatives/text-edits";
import type { Initiatives } from "../../src/domain/initiatives/initiatives";
import { parseInput, PurserError } from "../../src/lib/errors";

interface Subcommand {
  usage: string;
  /** Matches the text after the id. */
  pattern: RegExp;
  run(initiatives: Initiatives, id: string, groups: string[]): Promise<Initiative>;
}

const FIELD_NAMES = Object.keys(TEXT_EDITS).join("|");

const SUBCOMMANDS: Record<string, Subcommand> = {
  add: {
    usage: "add ID TITLE: PHASE, PHASE…",
    pattern: /^(.+)(?::\s|\n)([^]+)$/,
    run(initiatives, id, [title, phaseList]) {
      const phases = appendPhases(
        [],
        phaseList!.split(/[,\n]/).filter((name) => name.trim() !== ""),
      );
      return initiatives.create(parseInput(newInitiativeSchema, { id, title: title!.trim(), phases }));
    },
  },
  advance: { usage: "advance ID", pattern: /^$/, run: (initiatives, id) => initiatives.advance(id) },
  phase: {
    usage: "phase ID PHASE pending|in-progress|done|blocked",
    pattern: /^(.+)\s(\S+)$/,
    async run(initiatives, id, [phaseText, status]) {
      const phaseName = phaseText!.trim();
      const isMatch = (text: string): boolean => text.toLowerCase() === phaseName.toLowerCase();
      const { phases } = await initiatives.get(id);
      const phase = phases.find((candidate) => isMatch(candidate.id)) ?? phases.find(({ name }) => isMatch(name));
      return initiatives.setPhase(id, phase?.id ?? phaseName, parseInput(phaseChangeSchema, { status }).status);
    },
  },
  edit: {
    usage: `edit ID ${FIELD_NAMES} VALUE`,
    pattern: new RegExp(`^(${FIELD_NAMES}):?\\s+(.+)$`, "is"),
    async run(initiatives, id, [field, text]) {
      const patch = TEXT_EDITS[field!.toLowerCase()]!.buildPatch(text!, await initiatives.get(id));
      return initiatives.update(id, parseInput(initiativePatchSchema, patch));
    },
  },
};

const createUsageError = (subcommands: Subcommand[]): PurserError =>
  new PurserError(
    "invalid_argument",
    ["Write it like this:", ...subcommands.map(({ usage }) => `/initiatives ${usage}`)].join("\n"),
  );

/** Any other single word is the id of an initiative to show. */
export const isInitiativeEdit = (argumentText: string): boolean =>
  /\s/.test(argumentText) || Object.hasOwn(SUBCOMMANDS, argumentText.toLowerCase());

/** Runs a command such as `advance launch`, and resolves with the changed initiative. */
export function runInitiativeEdit(initiatives: Initiatives, argumentText: string): Promise<Initiative> {
  const [, name = "", id = "", rest = ""] = /^(\S+)\s*(\S*)\s*(.*)$/s.exec(argumentText)!;
  if (!Object.hasOwn(SUBCOMMANDS, name.toLowerCase())) throw createUsageError(Object.values(SUBCOMMANDS));
  const subcommand = SUBCOMMANDS[name.toLowerCase()]!;
  const match = subcommand.pattern.exec(rest);
  if (!match || id === "") throw createUsageError([subcommand]);
  return subcommand.run(initiatives, id.toLowerCase(), match.slice(1));
}
