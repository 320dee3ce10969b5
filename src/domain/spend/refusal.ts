import type { RefusalReason } from "../../contracts/calls";
import { formatNanos, maxBigInt } from "../../lib/money";
import { formatCapName, formatCapReset } from "../alerts/templates/operator-terms";
import { type CostBound, findOutputLimitWithin, getBoundNanos } from "../pricing/cost-bound";
import { type CappedBudgetUsage, getRemainingNanos } from "./budgets";

export type { RefusalReason };

/** The result of an admission that does not admit. Each adapter translates it for its callers. */
export interface Refusal {
  kind: "refused";
  reason: RefusalReason;
  message: string;
  /** Whether the same call may be admitted later without operator action. */
  retryable: boolean;
  retryAfterMs?: number;
  /** For `cap-exceeded`: the exceeded caps, lowest remainder first. If not retryable, only those that waiting cannot clear. */
  caps?: CappedBudgetUsage[];
  /** For `cap-exceeded`: the hold that did not fit. */
  holdNanos?: bigint;
  /** For a retryable `cap-exceeded`: the scope or signature whose open calls must settle first. */
  blockedBy?: string;
  /** The provider's token count may make the hold smaller. */
  needsTokenCount?: boolean;
  /** The door is expected to admit the call soon, so a chain does not go on to its next door. */
  stopsChain?: boolean;
  /** For `chain-exhausted`: the refusal of each door. */
  refusals?: Refusal[];
}

const SCOPE_PREFIXES_BY_WIDTH = ["all", "key:", "agent:", "tag:", "token:", "flow:"];

export function createRefusal(reason: RefusalReason, message: string, retryable = false): Refusal {
  return { kind: "refused", reason, message, retryable };
}

export function isRefusal(result: object): result is { kind: "refused" } {
  return (result as Partial<Refusal>).kind === "refused";
}

/** Such as "$5.00 daily cap of agent:scout" or "$10.00 overall daily cap". */
export function describeCap({ capNanos, window, scope }: CappedBudgetUsage): string {
  return `${formatNanos(capNanos)} ${formatCapName(scope, window.name)}`;
}

/** What would remain under `cap` if every open hold settled at $0. */
export const getUnbookedNanos = (cap: CappedBudgetUsage): bigint => cap.capNanos - cap.bookedNanos;

const compareRemaining = (first: CappedBudgetUsage, second: CappedBudgetUsage): number =>
  Number(getRemainingNanos(first) - getRemainingNanos(second));

/** A wider scope need not reserve budget for a call until its narrowest blocking scope has enough. */
function findNarrowestScope(caps: CappedBudgetUsage[]): string {
  const getRank = (scope: string): number => SCOPE_PREFIXES_BY_WIDTH.findIndex((prefix) => scope.startsWith(prefix));
  return caps.map(({ scope }) => scope).sort((first, second) => getRank(second) - getRank(first))[0]!;
}

/** Returns a refusal if `bound` exceeds what remains under any of `caps`. A cap of $0 admits nothing. */
export function checkCaps(caps: CappedBudgetUsage[], bound: CostBound, timeZone: string): Refusal | undefined {
  const holdNanos = getBoundNanos(bound);
  const exceededCaps = caps.filter((cap) => cap.capNanos === 0n || holdNanos > getRemainingNanos(cap));
  if (exceededCaps.length === 0) return undefined;

  // Open holds may settle for less, so a retry can succeed unless booked spend alone leaves too little.
  const exhaustedCaps = exceededCaps
    .sort(compareRemaining)
    .filter((cap) => cap.capNanos === 0n || holdNanos > getUnbookedNanos(cap));
  const retryable = exhaustedCaps.length === 0;
  const reportedCaps = retryable ? exceededCaps : exhaustedCaps;
  const tightestCap = reportedCaps[0]!;

  const outputLimit = findOutputLimitWithin(bound, getRemainingNanos(exceededCaps[0]!));
  const message =
    `This call could cost up to ${formatNanos(holdNanos)}, but the ${describeCap(tightestCap)} has ` +
    `${formatNanos(maxBigInt(0n, getRemainingNanos(tightestCap)))} left and ` +
    `${formatCapReset(tightestCap.window.resetsAt, timeZone)}.` +
    (retryable ? ` Open calls hold ${formatNanos(tightestCap.heldNanos)}, so try again when they settle.` : "") +
    (outputLimit > 0 && tightestCap.capNanos > 0n
      ? ` An output limit of ${outputLimit} tokens would fit.`
      : " No output limit would fit.");
  return {
    ...createRefusal("cap-exceeded", message, retryable),
    caps: reportedCaps,
    holdNanos,
    blockedBy: retryable ? findNarrowestScope(reportedCaps) : undefined,
  };
}
