// Decides by how much the true bill may exceed a cap. It uses only what the provider and the callers saw.

const sum = (amounts: number[]) => amounts.reduce((total, amount) => total + amount, 0);

export const sumCostMicros = (calls, scope) =>
  sum(calls.filter(({ scopes }) => scopes.includes(scope)).map(({ bill }) => bill.costMicros));

/** Whether the proxy could read the call's true usage. It can cut a stream that passes its limit, even at its end. */
export function isUsageReported({ isAnswered, errorStatus, bill, caller }) {
  if (!isAnswered || errorStatus) return Boolean(isAnswered);
  const mayBeCut = bill.outputTokens > bill.outputLimit && !caller.isComplete;
  return !bill.reset && !bill.reportedUsage && !mayBeCut;
}

export class BillModel {
  calls = [];
  /** By scope: the cap, and what no hold could have covered when it was set. */
  caps = new Map<string, { capMicros: number; unbookedMicros: number; allowances: Set<unknown> }>();

  /** The signatures of which a call has been answered in full, and which the proxy may therefore trust. */
  private answeredSignatures = new Set<string>();
  /** The calls whose responses reported a new behavior, each with the last call that was admitted before it was booked. */
  private reports: { call; lastCallId: number }[] = [];
  /** By signature: the allowance that concurrent calls share while none of them has been answered. */
  private trialAllowances = new Map<string, unknown[]>();

  /**
   * A call gets an allowance only if it was admitted before its behavior was reported. An allowance is a list of calls, and is
   * worth the most expensive of them. Calls with a new signature share one. If the provider changes how it bills a
   * signature that it has answered before, no proxy can tell before the first report, so each call gets its own.
   */
  recordArrival(call, isHoldOpen: (call) => boolean) {
    const { signature, bill } = call;
    this.calls.push(call);
    if (bill.magnitude === 0 || this.wasReportedBefore(call)) return;
    const isTrusted = this.answeredSignatures.has(signature);
    const trialAllowance = this.trialAllowances.get(signature);
    call.allowance = !isTrusted && trialAllowance?.every(isHoldOpen) ? trialAllowance : [];
    call.allowance.push(call);
    if (!isTrusted) this.trialAllowances.set(signature, call.allowance);
    for (const scope of call.scopes) this.caps.get(scope)?.allowances.add(call.allowance);
  }

  /** Call it when the provider starts its response, because the proxy may then admit waiting calls at any time. */
  recordAnswer({ errorStatus, bill, signature }) {
    if (!errorStatus && !bill.reset) this.answeredSignatures.add(signature);
  }

  /** Call it once the proxy has booked the call. */
  recordEnd(call, lastCallId: number) {
    call.hasEnded = true;
    if (call.allowance && isUsageReported(call)) this.reports.push({ call, lastCallId });
  }

  private wasReportedBefore({ behavior, signature, bill, admission }) {
    return this.reports.some(
      ({ call, lastCallId }) =>
        call.behavior === behavior &&
        call.signature === signature &&
        call.bill.magnitude >= bill.magnitude &&
        lastCallId < admission.call.id,
    );
  }

  /** A top-up starts from what is booked, so the allowances of the calls that have ended expire. */
  setCap(scope, capMicros, bookedMicros) {
    const endedCalls = this.calls.filter(({ hasEnded }) => hasEnded);
    const openCalls = this.calls.filter(({ hasEnded, scopes }) => !hasEnded && scopes.includes(scope));
    this.caps.set(scope, {
      capMicros,
      unbookedMicros: Math.max(0, sumCostMicros(endedCalls, scope) - bookedMicros),
      allowances: new Set(openCalls.flatMap(({ allowance }) => (allowance ? [allowance] : []))),
    });
  }

  getAllowedExcessMicros(scope) {
    const { unbookedMicros, allowances } = this.caps.get(scope);
    const getMaxCostMicros = (calls) => Math.max(...calls.map((call) => sumCostMicros([call], scope)));
    return unbookedMicros + sum([...allowances].map(getMaxCostMicros));
  }
}
