// Converts what a person types in the CLI or in chat to the fields of a request.
import type { Initiative, InitiativePatch, NewInitiative } from "./initiative";

type PhaseInputs = NewInitiative["phases"];

const MAX_SLUG_CHARACTERS = 40;

/** Appends a phase for each name. Its id is the name in lower case with dashes, and a number if that id is taken. */
export function appendPhases(existingPhases: PhaseInputs, names: readonly string[]): PhaseInputs {
  const phases = [...existingPhases];
  for (const name of names.map((text) => text.trim())) {
    const words = name.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["phase"];
    const slug = [...words.join("-")].slice(0, MAX_SLUG_CHARACTERS).join("");
    let id = slug;
    for (let suffix = 2; phases.some((phase) => phase.id === id); suffix++) id = `${slug}-${suffix}`;
    phases.push({ id, name });
  }
  return phases;
}

const isNone = (text: string): boolean => /^(none)?$/i.test(text.trim());

interface TextEdit {
  valueName: string;
  description: string;
  buildPatch(text: string, current: Initiative): InitiativePatch;
}

export const TEXT_EDITS: Record<string, TextEdit> = {
  title: { valueName: "text", description: "a new title", buildPatch: (title) => ({ title }) },
  description: {
    valueName: "text",
    description: "a new description, or none",
    buildPatch: (text) => ({ description: isNone(text) ? "" : text }),
  },
  owner: {
    valueName: "agent",
    description: "the agent that may update it, or none",
    buildPatch: (text) => ({ owner: isNone(text) ? null : text.trim() }),
  },
  status: {
    valueName: "status",
    description: "active, completed, archived or abandoned",
    // The request's schema validates it.
    buildPatch: (text) => ({ status: text as Initiative["status"] }),
  },
  needs: {
    valueName: "text",
    description: "what it needs from you, or none",
    buildPatch: (text) => ({ needsUser: !isNone(text), needsUserReason: isNone(text) ? null : text }),
  },
  blocker: {
    valueName: "text",
    description: "adds a blocker; none removes them all",
    buildPatch: (text, { blockers }) => ({ blockers: isNone(text) ? [] : [...blockers, text] }),
  },
  "next-check": {
    valueName: "date",
    description: "when the digest should flag it, or none",
    buildPatch: (text) => ({ nextCheckAt: isNone(text) ? null : text }),
  },
  "add-phase": {
    valueName: "name",
    description: "appends a phase",
    buildPatch: (name, { phases }) => ({ phases: appendPhases(phases, [name]) }),
  },
};
