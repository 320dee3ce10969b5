import type {
  Initiative,
  InitiativePatch,
  NewInitiative,
  Phase,
  PhaseStatus,
} from "../../contracts/initiatives/initiative";
import { PurserError } from "../../lib/errors";
import { sanitizeLine } from "../../lib/text";

type PhaseInput = NonNullable<InitiativePatch["phases"]>[number];

const isDone = ({ status }: Phase): boolean => status === "done";

/** Keeps the status and timestamps that `input` omits. A status change is timestamped with `now`. */
function mergePhase(previous: Phase | undefined, input: PhaseInput, now: string | undefined): Phase {
  const status = input.status ?? previous?.status ?? "pending";
  const changedAt = status === previous?.status ? undefined : now;
  const hasStarted = status === "in-progress" || status === "done";
  return {
    id: input.id,
    name: input.name,
    summary: input.summary,
    status,
    startedAt: input.startedAt ?? previous?.startedAt ?? (hasStarted ? changedAt : undefined),
    completedAt: status === "done" ? input.completedAt ?? previous?.completedAt ?? changedAt : undefined,
  };
}

/** `timestampPhases` is false for imported phases, whose start and completion times are unknown. */
export function applyPatch(
  previous: Initiative,
  patch: InitiativePatch,
  now: string,
  { timestampPhases = true } = {},
): Initiative {
  const findPreviousPhase = (id: string): Phase | undefined => previous.phases.find((phase) => phase.id === id);
  const phases =
    patch.phases?.map((input) => mergePhase(findPreviousPhase(input.id), input, timestampPhases ? now : undefined)) ??
    previous.phases;
  const allDone = phases.every(isDone);
  const isReopened = previous.status === "completed" && previous.phases.every(isDone) && !allDone;
  // A read-modify-write client echoes `status` and `needsUserReason`, so an unchanged value counts as omitted.
  const requestedStatus = patch.status ?? previous.status;
  const status = isReopened && requestedStatus === "completed" ? "active" : requestedStatus;
  const reason = patch.needsUserReason === undefined ? previous.needsUserReason : patch.needsUserReason ?? undefined;
  const isAnswered = patch.needsUser === false && reason === previous.needsUserReason;
  return {
    id: previous.id,
    title: patch.title ?? previous.title,
    description: patch.description ?? previous.description,
    status: status === "active" && allDone ? "completed" : status,
    owner: patch.owner === undefined ? previous.owner : patch.owner ?? undefined,
    phases,
    currentPhaseIndex: allDone ? phases.length - 1 : phases.findIndex((phase) => !isDone(phase)),
    needsUser: patch.needsUser ?? previous.needsUser,
    needsUserReason: isAnswered ? undefined : reason,
    blockers: patch.blockers ?? previous.blockers,
    links: patch.links ?? previous.links,
    nextCheckAt: patch.nextCheckAt === undefined ? previous.nextCheckAt : patch.nextCheckAt ?? undefined,
    lastTouchedAt: now,
    createdAt: previous.createdAt,
    updatedAt: now,
  };
}

export function createInitiative(
  input: NewInitiative,
  now: string,
  options?: { timestampPhases: boolean },
): Initiative {
  const defaults: Initiative = {
    id: input.id,
    title: input.title,
    description: "",
    status: "active",
    phases: [],
    currentPhaseIndex: 0,
    needsUser: false,
    blockers: [],
    links: [],
    lastTouchedAt: now,
    createdAt: now,
    updatedAt: now,
  };
  return applyPatch(defaults, input, now, options);
}

export function createPhasePatch({ phases }: Initiative, phaseId: string, status: PhaseStatus): InitiativePatch {
  if (!phases.some(({ id }) => id === phaseId))
    throw new PurserError(
      "not_found",
      `phaseId: no phase found with id "${sanitizeLine(phaseId)}". Known ids: ${phases.map(({ id }) => id).join(", ")}.`,
    );
  return { phases: phases.map((phase) => (phase.id === phaseId ? { ...phase, status } : phase)) };
}

/** Starts the current phase if it is pending. Otherwise finishes it, and starts the next pending one. */
export function createAdvancePatch({ id, status, phases, currentPhaseIndex }: Initiative): InitiativePatch {
  if (status !== "active")
    throw new PurserError("invalid_transition", `advance requires an active initiative, but "${id}" is ${status}.`);
  const advancedPhases = phases.map((phase) => ({ ...phase }));
  const currentPhase = advancedPhases[currentPhaseIndex]!;
  if (currentPhase.status !== "pending") currentPhase.status = "done";
  const nextPhase = advancedPhases.find((phase) => !isDone(phase));
  if (nextPhase?.status === "pending") nextPhase.status = "in-progress";
  return { phases: advancedPhases };
}

/** Returns the question for the initiative's `human-review` wait, or undefined if it needs no input. */
export function getOpenQuestion({ needsUser, needsUserReason, blockers }: Initiative): string | undefined {
  if (needsUser) return needsUserReason || "It needs your decision.";
  return blockers.length > 0 ? `Blocked: ${blockers.join("; ")}` : undefined;
}
