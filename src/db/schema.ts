// The tables of the current format, with camel-case names. Booleans are 0 or 1, and times are Unix milliseconds.
import type { TableDefinition } from "./table";

interface Json {
  json: string;
}

interface RecentKey {
  id: number;
  key: string;
  value: string;
}

/** The amounts that a booking adds to a report. */
interface Measures {
  costNanos: bigint;
  inputTokens: number;
  cachedInputTokens: number;
  outputTokens: number;
  cacheSavingNanos: bigint;
}

interface Rollup extends Measures {
  startsAt: number;
  calls: number;
  estimatedNanos: bigint;
  cacheWriteTokens: number;
  unitemizedCalls: number;
}

/** A rollup that also locates its calls in the ledger. */
interface CallRollup extends Rollup {
  door: string;
  modelId: string;
  agent: string;
  keyRef: string;
  firstCallId: number;
  lastCallId: number;
  maxCostNanos: bigint;
}

export interface Tables {
  storedValues: Json & { name: string };
  lease: { id: number; epoch: number; beat: number; pid: number | null; pidSpace: string | null; url: string | null };
  workers: Json & {
    id: string;
    pid: number;
    pidSpace: string;
    hostName: string;
    version: string;
    state: string;
    url: string | null;
    heartbeatCount: number;
    heartbeatAt: number;
  };
  jobRuns: {
    name: string;
    schedule: string;
    dueAt: number;
    lastRunAt: number | null;
    lastError: string | null;
    failuresInARow: number;
  };

  calls: {
    id: number;
    admittedAt: number;
    door: string;
    modelId: string;
    agent: string;
    keyRef: string | null;
    flowId: string | null;
    priceId: number | null;
    staleMarkup: string | null;
    holdNanos: bigint;
    inputTokens: number;
    maxOutputTokens: number;
    tokenId: number | null;
    reserveId: string | null;
    nonce: number | null;
    tags: string | null;
    childTokenId: string | null;
    stepName: string | null;
  };
  bookings: Measures & {
    id: number;
    callId: number;
    kind: string;
    bookedAt: number;
    estimated: number;
    providerId: string | null;
    httpStatus: number | null;
    durationMs: number | null;
    cacheWriteTokens: number | null;
    usage: string | null;
    pricing: string | null;
  };
  openHolds: {
    callId: number;
    expiresAt: number;
    extensionNanos: bigint;
    marginNanos: bigint;
    trialSignature: string | null;
    trialGroup: string | null;
    ownerId: string | null;
  };
  totals: { scope: string; window: string; serial: number; bookedNanos: bigint; heldNanos: bigint };
  tagCounters: {
    id: number;
    tagKey: string;
    window: string;
    state: string;
    createdAt: number;
  };
  tagTotals: { counterId: number; value: string; serial: number; bookedNanos: bigint; heldNanos: bigint };
  caps: { scope: string; window: string; capNanos: bigint; topUpNanos: bigint; topUpSerial: number };
  freezes: { scope: string; frozenAt: number; actor: string; reason: string | null; logId: number };
  spendRates: { agent: string; slot: number; minute: number; bookedNanos: bigint };
  callSubtotals: {
    startsAt: number;
    kind: string;
    agent: string;
    door: string;
    modelId: string;
    calls: number;
    costNanos: bigint;
    inputTokens: number;
    cachedInputTokens: number;
    cacheWriteTokens: number;
    outputTokens: number;
  };
  cacheStats: {
    agent: string;
    door: string;
    modelId: string;
    lastBookedAt: number;
    warmAt: number;
    hitCount: number;
    isolatedMissCount: number;
    usualInputTokens: number;
    usualCachedTokens: number;
    usualCostNanos: bigint;
    missCount: number;
    missCostNanos: bigint;
    missSessions: string;
  };
  capsLog: { id: number; at: number; actor: string; action: string; text: string };
  doors: Json & { name: string };
  pricePoints: Json & { id: number; door: string; approvedAt: number };
  currentPrices: { door: string; modelKey: string; priceId: number; asOf: number; followsFeed: number };
  signatures: {
    signature: string;
    verified: number;
    updatedAt: number;
    exceededAt: number;
    excessInputTokens: number;
    excessOutputTokens: number;
    rateMultiplier: number;
    excessFeeNanos: bigint;
  };
  storedItems: { id: string; agent: string; callId: number; tokenCount: number; expiresAt: number };

  agents: {
    tokenId: number;
    name: string;
    tokenHash: string;
    allowedModels: string | null;
    originalTokenId: number | null;
    expiresAt: number | null;
    lastUsedAt: number | null;
    clampOutput: number;
    keepOutputLimit: number;
    topUpWaitSeconds: number;
    tags: string | null;
    addedAt: number;
    revokedAt: number | null;
  };
  childTokens: {
    tokenHash: string;
    id: string;
    agent: string;
    tags: string | null;
    createdAt: number;
    expiresAt: number;
  };
  dashboardTokens: { tokenHash: string; kind: string; role: string; expiresAt: number };
  plans: Json & { id: string; nonceHash: string; renderedBy: string; expiresAt: number; used: number; serial: number };
  planSubjects: { subject: string; revision: number };
  pinTries: { source: string; wrongInARow: number; lockedUntil: number };

  alerts: Json & { id: number; raisedAt: number; lane: string; agent: string };
  activity: {
    type: string;
    at: number;
    key: string;
    kind: string;
    agent: string;
    door: string;
    text: string;
    urgent: number;
    eventCount: number;
  };
  alertCursors: { channel: string; lane: string; agent: string; deliveredId: number };
  latches: { key: string; state: string; firedAt: number };
  chatState: Json & { name: string };
  chatSeen: RecentKey;
  chatButtons: RecentKey;

  flows: Json & {
    id: number;
    controllerId: string;
    ownerKey: string;
    idempotencyKey: string;
    state: string;
    timer: string | null;
    timerAt: number | null;
    address: string | null;
  };
  flowEvents: {
    seq: number;
    at: number;
    flowId: string;
    revision: number;
    currentStep: string | null;
    fromStatus: string | null;
    toStatus: string;
    waitKind: string | null;
    controllerId: string;
    op: string;
  };
  flowRunners: {
    flowRowId: number;
    runnerId: string;
    heartbeatCount: number;
    leaseMs: number;
    pid: number;
    pidSpace: string;
  };
  flowSteps: {
    flowRowId: number;
    name: string;
    stepIndex: number;
    kind: string;
    status: string;
    attempts: number;
    durationMs: number;
    endedAt: number;
    byteCount: number;
    json: string | null;
  };
  reviewDetails: Json & { flowRowId: number };
  spentCorrelations: { controllerId: string; address: string; flowId: string; consumed: number };
  flowStorage: { controllerId: string; byteCount: number };
  flowCounts: { controllerId: string; timer: string; flowCount: number };
  rateLimits: Json & { key: string };

  spendRollups: CallRollup & { layer: number; spanMs: number; flowId: string };
  rollupCursor: { bookingId: number };
  tagRollups: CallRollup & { segmentId: number; tagKey: string; tagValue: string; rowIndex: number };
  tagSegments: { id: number; firstStartsAt: number; lastStartsAt: number };
  tagMonths: Rollup & { tagKey: string; tagValue: string };
  tagCursor: { id: number; bookingId: number; mergedSegmentId: number };
  priceLists: Json & { source: string };
  reconciliations: Json & { account: string };
}

export type TableName = keyof Tables;

/** There is a scope for each flow, so only the other scopes are resident. The ranges can use the primary key. */
const NON_FLOW_SCOPES = {
  residentWhere: "scope < 'flow:' OR scope > 'flow;'",
  isResident: (scope: string | number): boolean => !(scope as string).startsWith("flow:"),
};

/** There is also a scope for each child token. */
const LONG_LIVED_SCOPES = {
  residentWhere: "scope < 'flow:' OR (scope > 'flow;' AND scope < 'token:')",
  isResident: (scope: string | number): boolean => NON_FLOW_SCOPES.isResident(scope) && scope < "token:",
};

/** Which rows of each table are in memory. Only tables whose size does not grow with history are resident. */
export const TABLE_DEFINITIONS = {
  storedValues: { primaryKey: ["name"], cache: "resident" },
  lease: { primaryKey: ["id"], cache: "resident" },
  workers: { primaryKey: ["id"], cache: "resident" },
  jobRuns: { primaryKey: ["name"], cache: "resident" },

  calls: {
    primaryKey: ["id"],
    cache: "transaction",
    isAppendOnly: true,
    idColumn: "id",
    indexes: { byReserveId: ["reserveId"] },
  },
  bookings: { primaryKey: ["id"], groupBy: ["callId"], cache: "transaction", isAppendOnly: true, idColumn: "id" },
  openHolds: { primaryKey: ["callId"], cache: "resident" },
  totals: { primaryKey: ["scope", "window"], groupBy: ["scope"], cache: LONG_LIVED_SCOPES },
  tagCounters: { primaryKey: ["id"], groupBy: ["tagKey"], cache: "resident", idColumn: "id" },
  tagTotals: { primaryKey: ["counterId", "value"], cache: { residentWhere: "1 = 0", isResident: () => false } },
  caps: { primaryKey: ["scope", "window"], groupBy: ["scope"], cache: LONG_LIVED_SCOPES },
  freezes: { primaryKey: ["scope"], cache: "resident" },
  spendRates: { primaryKey: ["agent", "slot"], groupBy: ["agent"], cache: "resident" },
  callSubtotals: {
    primaryKey: ["startsAt", "kind", "agent", "door", "modelId"],
    cache: { residentWhere: "false", isResident: () => false },
  },
  cacheStats: { primaryKey: ["agent", "door", "modelId"], groupBy: ["agent"], cache: "resident" },
  capsLog: { primaryKey: ["id"], cache: "transaction", isAppendOnly: true, idColumn: "id" },
  doors: { primaryKey: ["name"], cache: "resident" },
  pricePoints: {
    primaryKey: ["id"],
    cache: { residentWhere: "id IN (SELECT price_id FROM current_prices)", isResident: () => false, keepsWrites: true },
    isAppendOnly: true,
    idColumn: "id",
  },
  currentPrices: { primaryKey: ["door", "modelKey"], cache: "resident" },
  signatures: { primaryKey: ["signature"], cache: "resident" },
  storedItems: { primaryKey: ["id"], cache: "transaction" },

  agents: {
    primaryKey: ["tokenId"],
    cache: "resident",
    idColumn: "tokenId",
    indexes: { byTokenHash: ["tokenHash"], byName: ["name"] },
    caseInsensitiveIndexes: ["byName"],
  },
  childTokens: { primaryKey: ["tokenHash"], cache: "resident", indexes: { byAgent: ["agent"] } },
  dashboardTokens: { primaryKey: ["tokenHash"], cache: "resident" },
  plans: { primaryKey: ["id"], cache: "transaction", idColumn: "serial", mutableColumns: ["used"] },
  planSubjects: { primaryKey: ["subject"], cache: "resident" },
  pinTries: { primaryKey: ["source"], cache: "resident" },

  alerts: {
    primaryKey: ["id"],
    cache: "transaction",
    isAppendOnly: true,
    idColumn: "id",
    // Delivered alerts are deleted, and a cursor would skip a new alert that reused one of their ids.
    lastIdSql:
      "(SELECT max(id) FROM (SELECT max(id) AS id FROM alerts UNION ALL SELECT max(delivered_id) FROM alert_cursors) AS ids)",
  },
  activity: { primaryKey: ["type", "at", "key"], cache: "transaction" },
  alertCursors: { primaryKey: ["channel", "lane", "agent"], cache: "resident" },
  latches: { primaryKey: ["key"], cache: "resident" },
  chatState: { primaryKey: ["name"], cache: "resident" },
  chatSeen: { primaryKey: ["key"], cache: "resident", idColumn: "id" },
  chatButtons: { primaryKey: ["key"], cache: "resident", idColumn: "id" },

  flows: {
    primaryKey: ["id"],
    cache: "transaction",
    idColumn: "id",
    mutableColumns: ["state", "timer", "timerAt", "address", "json"],
    // `address` does change, so `FlowStore` drops the rows of `byAddress` that have left their group.
    indexes: { byIdempotencyKey: ["controllerId", "ownerKey", "idempotencyKey"], byAddress: ["address"] },
    publishesKeys: true,
    publishedColumns: ["timer", "timerAt"],
  },
  flowEvents: {
    primaryKey: ["seq"],
    cache: "transaction",
    isAppendOnly: true,
    idColumn: "seq",
    publishesKeys: true,
    publishedColumns: ["flowId", "controllerId"],
  },
  flowRunners: { primaryKey: ["flowRowId"], cache: "transaction" },
  flowSteps: { primaryKey: ["flowRowId", "name"], cache: "transaction", isAppendOnly: true },
  reviewDetails: { primaryKey: ["flowRowId"], cache: "transaction" },
  spentCorrelations: { primaryKey: ["controllerId", "address"], groupBy: ["address"], cache: "transaction" },
  flowCounts: { primaryKey: ["controllerId", "timer"], groupBy: ["controllerId"], cache: "resident" },
  rateLimits: { primaryKey: ["key"], cache: { ...NON_FLOW_SCOPES, residentWhere: "key < 'flow:' OR key > 'flow;'" } },
  flowStorage: { primaryKey: ["controllerId"], cache: "resident" },

  spendRollups: {
    primaryKey: ["layer", "spanMs", "startsAt", "door", "modelId", "agent", "keyRef", "flowId"],
    cache: "transaction",
  },
  rollupCursor: { primaryKey: ["bookingId"], cache: "resident" },
  tagRollups: { primaryKey: ["segmentId", "tagKey", "tagValue", "rowIndex"], cache: "transaction" },
  tagSegments: { primaryKey: ["id"], cache: "transaction", isAppendOnly: true, idColumn: "id" },
  tagMonths: { primaryKey: ["startsAt", "tagKey", "tagValue"], cache: "transaction" },
  tagCursor: { primaryKey: ["id"], cache: "resident" },
  priceLists: { primaryKey: ["source"], cache: "resident" },
  reconciliations: { primaryKey: ["account"], cache: "resident" },
} as const satisfies { [Name in TableName]: TableDefinition<keyof Tables[Name] & string> };
