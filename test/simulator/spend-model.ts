// The reference model of spend. It recomputes every total from the calls, and shares no code with the worker.
// Amounts are integer micro-dollars, and the time zone is UTC.

export const WINDOWS = ["hourly", "daily", "weekly", "monthly", "lifetime"];
export const WILDCARD_SCOPE = "tag:customer=*";
const DAY_MS = 86_400_000;
const MAX_WILDCARD_ALERTS_PER_DAY = 10;
const HOLD_TTL_MS = 15 * 60_000;

function getWindowIndexes(time: number) {
  const date = new Date(time);
  const monthly = date.getUTCFullYear() * 12 + date.getUTCMonth();
  const daily = Math.floor(time / DAY_MS);
  // Day 0 is a Thursday.
  return { hourly: Math.floor(time / 3_600_000), daily, weekly: Math.floor((daily + 3) / 7), monthly, lifetime: 0 };
}

const hasAlerts = ({ scope }) => !scope.startsWith("token:");

export class SpendModel {
  calls = [];
  frozenScopes = new Set<string>();
  rates = { inPerMtok: 1, outPerMtok: 10 };
  /** The expected number of alerts of each kind. */
  alertCounts = { "cap-50": 0, "cap-80": 0, "cap-refused": 0, freeze: 0 };

  private caps = new Map<string, number>();
  private topUps = new Map<string, { cap: number; windowIndex: number }>();
  private wildcardClaims = [];
  private claimedAlertKeys = new Set<string>();
  private latestObservedTime = 0;

  constructor(public now: number) {}

  /** Records that the worker has stored the windows of `now`, so earlier windows cannot reopen. */
  observeTime() {
    this.latestObservedTime = Math.max(this.latestObservedTime, this.now);
  }

  private get windows() {
    return getWindowIndexes(Math.max(this.latestObservedTime, this.now));
  }

  getUsage(scope, window) {
    const windowIndex = this.windows[window];
    let [booked, held] = [0, 0];
    for (const call of this.calls) {
      if (call.windows[window] !== windowIndex || !call.scopes.includes(scope)) continue;
      if (call.state === "open") held += call.hold;
      else booked += call.cost;
    }
    const ownCap = this.caps.get(`${scope} ${window}`);
    const isInherited = ownCap === undefined && scope.startsWith("tag:");
    const baseCap = isInherited ? this.caps.get(`${WILDCARD_SCOPE} ${window}`) : ownCap;
    const topUp = this.topUps.get(`${scope} ${window}`);
    const cap = topUp?.windowIndex === windowIndex ? topUp.cap : baseCap;
    return { scope, window, windowIndex, booked, held, cap, isInherited };
  }

  private listCappedUsages(scopes) {
    return scopes
      .flatMap((scope) => WINDOWS.map((window) => this.getUsage(scope, window)))
      .filter(({ cap }) => cap !== undefined);
  }

  private claimAlert(alertName, { scope, window, windowIndex, isInherited }) {
    const key = `${scope} ${window} ${windowIndex} ${alertName}`;
    if (!isInherited) return !this.claimedAlertKeys.has(key) && Boolean(this.claimedAlertKeys.add(key));
    const claims = this.wildcardClaims.filter((claim) => claim.alertName === alertName && claim.window === window);
    const isLimited = claims.at(-MAX_WILDCARD_ALERTS_PER_DAY)?.claimedAt > this.now - DAY_MS;
    if (isLimited || claims.some((claim) => claim.key === key)) return false;
    this.wildcardClaims.push({ key, alertName, scope, window, claimedAt: this.now });
    return true;
  }

  private resetAlerts(scope, window) {
    for (const key of this.claimedAlertKeys)
      if (key.startsWith(`${scope} ${window} `)) this.claimedAlertKeys.delete(key);
    this.wildcardClaims = this.wildcardClaims.filter(
      (claim) => claim.window !== window || (claim.scope !== scope && scope !== WILDCARD_SCOPE),
    );
  }

  /** Returns the new call, or the refusal. */
  reserve({ agent, door, inputTokens, maxOutputTokens, tags, childToken }) {
    this.observeTime();
    const scopes = ["all", `key:${door}`, `agent:${agent}`, ...(childToken?.scopes ?? [])];
    const customer = childToken?.customer ?? tags?.customer;
    if (customer) scopes.push(`tag:customer=${customer.toLowerCase()}`);
    if (scopes.some((scope) => this.frozenScopes.has(scope))) return { reason: "frozen", retryable: false };
    if (this.listCappedUsages(scopes.slice(0, 2)).length === 0) return { reason: "invalid-cap", retryable: false };

    const hold = inputTokens * this.rates.inPerMtok + maxOutputTokens * this.rates.outPerMtok;
    const caps = this.listCappedUsages(scopes);
    const exceededCaps = caps.filter(({ cap, booked }) => cap === 0 || booked + hold > cap);
    if (exceededCaps.filter((cap) => hasAlerts(cap) && this.claimAlert("refused", cap)).length > 0)
      this.alertCounts["cap-refused"]++;
    if (exceededCaps.length > 0) return { reason: "cap-exceeded", retryable: false };
    if (caps.some(({ cap, booked, held }) => booked + held + hold > cap))
      return { reason: "cap-exceeded", retryable: true };

    const call = {
      agent,
      childTokenId: childToken?.tokenId,
      scopes,
      hold,
      cost: 0,
      state: "open",
      rates: this.rates,
      windows: this.windows,
      expiresAt: this.now + HOLD_TTL_MS,
    };
    this.calls.push(call);
    return call;
  }

  private bookCall(call, state, cost, billedAboveHold = cost > call.hold) {
    const addedCost = cost - call.cost;
    Object.assign(call, { state, cost });
    if (addedCost <= 0) return;
    for (const usage of this.listCappedUsages(call.scopes).filter(hasAlerts)) {
      const { booked, cap } = usage;
      if (booked === 0 || booked < cap / 2) continue;
      const crossed50 = this.claimAlert("50", usage);
      const crossed80 = booked * 10 >= cap * 8 && this.claimAlert("80", usage);
      // A booking raises only the alert of the highest threshold that it crosses.
      if (booked > cap && billedAboveHold && this.claimAlert("passed", usage)) continue;
      if (crossed80) this.alertCounts["cap-80"]++;
      else if (crossed50) this.alertCounts["cap-50"]++;
    }
  }

  /** Returns the cost that the API is expected to report. */
  settle(call, { inputTokens, outputTokens }) {
    if (call.settledCost !== undefined) return call.settledCost;
    if (call.state === "corrected") return call.cost;
    call.settledCost = inputTokens * call.rates.inPerMtok + outputTokens * call.rates.outPerMtok;
    this.bookCall(call, "settled", call.settledCost);
    return call.settledCost;
  }

  /** Returns whether the release is allowed. */
  release(call) {
    if (["settled", "corrected"].includes(call.state)) return false;
    this.bookCall(call, "released", 0);
    return true;
  }

  correct(call, cost) {
    this.bookCall(call, "corrected", cost);
  }

  bookExpiredHolds() {
    for (const call of this.calls)
      if (call.state === "open" && call.expiresAt <= this.now) this.bookCall(call, "expired", call.hold);
  }

  freeze(scope) {
    if (!this.frozenScopes.has(scope)) this.alertCounts.freeze++;
    this.frozenScopes.add(scope);
  }

  setCap(scope, window, cap) {
    if (this.getUsage(scope, window).cap !== cap) this.resetAlerts(scope, window);
    if (cap === undefined) this.caps.delete(`${scope} ${window}`);
    else this.caps.set(`${scope} ${window}`, cap);
    this.topUps.delete(`${scope} ${window}`);
    if (scope !== WILDCARD_SCOPE) return;
    for (const key of this.topUps.keys())
      if (key.startsWith("tag:") && key.endsWith(` ${window}`) && !this.caps.has(key)) this.topUps.delete(key);
  }

  /** Returns the windows whose cap was raised. */
  topUp(scope, amount) {
    const insufficientCaps = this.listCappedUsages([scope]).filter(
      ({ cap, booked, held }) => cap - booked - held < amount,
    );
    for (const { window, windowIndex, booked, held } of insufficientCaps) {
      this.observeTime();
      this.resetAlerts(scope, window);
      this.topUps.set(`${scope} ${window}`, { cap: booked + held + amount, windowIndex });
      // A top-up does not repeat the alerts of the thresholds that the spend is still above.
      const usage = this.getUsage(scope, window);
      if (booked * 2 >= usage.cap) this.claimAlert("50", usage);
      if (booked * 10 >= usage.cap * 8) this.claimAlert("80", usage);
    }
    return insufficientCaps.map(({ window }) => window);
  }
}
