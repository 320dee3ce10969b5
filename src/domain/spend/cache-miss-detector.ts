import type { Transaction } from "../../db/transaction";
import { type Clock, HOUR_MS, MINUTE_MS } from "../../lib/clock";
import { toUsd } from "../../lib/money";
import type { AlertDeduplicator } from "../alerts/alert-deduplicator";
import type { Outbox } from "../alerts/outbox";
import { type CacheStats, deleteCacheStats, findCacheStats, saveCacheStats } from "./cache-stats-repository";
import type { Booking, Call } from "./calls";
import type { Ledger } from "./ledger";

export interface CacheMissDetectorDependencies {
  clock: Clock;
  outbox: Outbox;
  alertDeduplicator: AlertDeduplicator;
  ledger: Ledger;
}

const ALERT_MISS_COUNT = 12;
const ALERT_INTERVAL_MS = 6 * HOUR_MS;
/** Providers cache no shorter prompt. */
const MIN_CACHEABLE_TOKENS = 1024;
/** The shortest time for which providers keep an unused cache entry. */
const CACHE_TTL_MS = 5 * MINUTE_MS;
const MIN_HIT_COUNT = 3;
/** An implicit cache that hits less often than this has long runs of misses by chance. */
const MIN_HIT_RATE = 0.7;
/** Below this share of the input, the cache saves too little for an alert. */
const MIN_CACHED_SHARE = 0.2;
/** The number of hits that the moving averages cover. */
const AVERAGE_HIT_COUNT = 30;
const MAX_SESSION_COUNT = 16;

/** A growing uncached suffix lowers only the cached share, and a shorter conversation only the cached tokens. */
function isCacheMiss({ usualCachedTokens, usualInputTokens }: CacheStats, booking: Booking): boolean {
  const { cachedInputTokens, inputTokens } = booking;
  return cachedInputTokens < (usualCachedTokens * Math.min(1, inputTokens / usualInputTokens)) / 2;
}

function hasReliableHits({ hitCount, isolatedMissCount, usualCachedTokens, usualInputTokens }: CacheStats): boolean {
  return (
    hitCount >= MIN_HIT_COUNT &&
    hitCount >= MIN_HIT_RATE * (hitCount + isolatedMissCount) &&
    usualCachedTokens >= MIN_CACHED_SHARE * usualInputTokens
  );
}

function addHit(stats: CacheStats | undefined, call: Call, booking: Booking, now: number): CacheStats {
  const hitCount = Math.min((stats?.hitCount ?? 0) + 1, AVERAGE_HIT_COUNT);
  const updateAverage = (average: number, value: number): number => average + (value - average) / hitCount;
  const missCount = stats ? stats.isolatedMissCount + stats.missCount : 0;
  return {
    agent: call.agent,
    door: call.door,
    modelId: call.modelId,
    lastBookedAt: now,
    warmAt: 0,
    hitCount,
    isolatedMissCount: hitCount < AVERAGE_HIT_COUNT ? missCount : updateAverage(missCount, 0),
    usualInputTokens: updateAverage(stats?.usualInputTokens ?? 0, booking.inputTokens),
    usualCachedTokens: updateAverage(stats?.usualCachedTokens ?? 0, booking.cachedInputTokens),
    usualCostNanos: BigInt(Math.round(updateAverage(Number(stats?.usualCostNanos ?? 0), Number(booking.costNanos)))),
    missCount: 0,
    missCostNanos: 0n,
    missSessions: "",
  };
}

/** Counts the miss only if an earlier call has had the chance to write the cache entry that this one could read. */
function addMiss(stats: CacheStats, call: Call, booking: Booking, now: number): CacheStats {
  const updated = { ...stats, lastBookedAt: now };
  const isColdStart = stats.warmAt === 0 || call.admittedAt - stats.lastBookedAt >= CACHE_TTL_MS;
  if (isColdStart) updated.warmAt = now;

  const session = call.tags?.session;
  const sessions = stats.missSessions.split("\n");
  if (session !== undefined && !sessions.includes(session)) {
    updated.missSessions = [...sessions, session].slice(-MAX_SESSION_COUNT).join("\n");
  } else if (!isColdStart && call.admittedAt >= stats.warmAt) {
    updated.missCount++;
    updated.missCostNanos += booking.costNanos;
  }
  return updated;
}

/**
 * Raises an alert when an agent's calls to a model have read a prompt cache reliably, and then `ALERT_MISS_COUNT` of
 * them miss it with no hit in between. Its state is in the database, so the count covers all workers.
 */
export class CacheMissDetector {
  constructor(private readonly dependencies: CacheMissDetectorDependencies) {}

  handleBooking(transaction: Transaction, call: Call, booking: Booking): void {
    if (booking.kind !== "settled" || booking.costNanos === 0n || booking.inputTokens < MIN_CACHEABLE_TOKENS) return;
    const stats = findCacheStats(transaction, call);
    if (!stats && booking.cachedInputTokens === 0) return;

    const { clock } = this.dependencies;
    if (!stats || !isCacheMiss(stats, booking))
      return saveCacheStats(transaction, addHit(stats, call, booking, clock.now()));
    if (this.hasEstimatedUsage(call, booking)) return;

    const updated = addMiss(stats, call, booking, clock.now());
    if (updated.missCount < ALERT_MISS_COUNT) return saveCacheStats(transaction, updated);
    // Another alert then needs new hits first.
    deleteCacheStats(transaction, stats);
    if (hasReliableHits(updated)) this.raiseAlert(transaction, updated);
  }

  /** A stale, fallback or incomplete price also marks a booking as estimated, although its usage is real. */
  private hasEstimatedUsage(call: Call, { estimated, cachedInputTokens, cacheWriteTokens }: Booking): boolean {
    if (!estimated || cachedInputTokens > 0 || cacheWriteTokens) return false;
    return !this.dependencies.ledger.findRateCard(call)!.estimated;
  }

  private raiseAlert(transaction: Transaction, stats: CacheStats): void {
    const { outbox, alertDeduplicator } = this.dependencies;
    const { agent, door, modelId, missCount } = stats;
    if (!alertDeduplicator.claim(transaction, `cache-miss agent:${agent}`, "", ALERT_INTERVAL_MS)) return;
    outbox.raise(transaction, {
      kind: "cache-miss",
      fields: {
        agent,
        door,
        modelId,
        missCount,
        usualCachedPercent: Math.round((100 * stats.usualCachedTokens) / stats.usualInputTokens),
        usualCallCostUsd: toUsd(stats.usualCostNanos),
        callCostUsd: toUsd(stats.missCostNanos / BigInt(missCount)),
      },
    });
  }
}
