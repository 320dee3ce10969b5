import { parseExpression } from "cron-parser";
import { z } from "zod";
import {
  type ChainLink,
  chainLinksSchema,
  createCaseInsensitiveEnum,
  createLineSchema,
  lowerCaseNameSchema,
  modelIdSchema,
  usdSchema,
} from "../contracts/common";
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../lib/clock";
import { timeZoneSchema } from "../lib/time-zone-schema";
import { baseUrlSchema, httpUrlSchema } from "./environment";

export const WIRE_FORMATS = ["openai", "anthropic", "gemini"] as const;
export type WireFormat = (typeof WIRE_FORMATS)[number];

export const AUTH_SCHEMES = ["bearer", "x-api-key", "api-key", "x-goog-api-key"] as const;
export type AuthScheme = (typeof AUTH_SCHEMES)[number];

export interface DoorSettings {
  wire: WireFormat;
  baseUrl: string;
  /** The name of a descriptor. Default: found from `baseUrl`, then from the door's name. */
  provider?: string;
  /** Default: the descriptor's. */
  auth?: AuthScheme;
  /** The priced model id of each Azure deployment. Default: the deployment's name. */
  deployments?: Record<string, string>;
}

/** What the settings need from the provider descriptors. */
export interface ProviderCatalog {
  names: readonly string[];
  builtInDoors: ReadonlyMap<string, DoorSettings>;
  /** The wire format of the provider that `door` identifies. */
  findWire(door: Partial<DoorSettings> & { name: string }): WireFormat | undefined;
}

const JOB_NAMES = [
  "maintenanceSweep",
  "dueWake",
  "reserveExpiry",
  "stalePrice",
  "priceRefresh",
  "reconcile",
  "digest",
  "statement",
  "backup",
  "heartbeat",
] as const;
export type JobName = (typeof JOB_NAMES)[number];

function isCronExpression(expression: string): boolean {
  try {
    parseExpression(expression).next();
    return [5, 6].includes(expression.split(/\s+/).length);
  } catch {
    // cron-parser reports an invalid expression by throwing a plain `Error`.
    return false;
  }
}

const durationMsSchema = z.number().int().nonnegative();
// `setTimeout` overflows above 2^31 - 1 ms (24.8 days), and then fires immediately.
const timerMsSchema = durationMsSchema.max(24 * DAY_MS);
const limitSchema = z
  .number()
  .min(1)
  .refine((value) => value === Infinity || Number.isInteger(value), "must be an integer or .inf");
const lostAfterMsSchema = z.number().positive();
const cronSchema = z
  .string()
  .trim()
  .refine(isCronExpression, 'must be a cron expression of five or six fields, such as "0 * * * *"');

const deploymentsSchema = z
  .record(z.string().regex(/^\w[\w.-]{0,255}$/, "must be a deployment's name, such as chat-prod"), modelIdSchema)
  .refine((deployments) => {
    const names = Object.keys(deployments);
    return new Set(names.map((name) => name.toLowerCase())).size === names.length;
  }, "has two names that differ only in letter case");

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type
const createDoorsSchema = ({ names, builtInDoors, findWire }: ProviderCatalog) =>
  z
    .record(
      lowerCaseNameSchema,
      z.strictObject({
        wire: createCaseInsensitiveEnum(WIRE_FORMATS).optional(),
        baseUrl: baseUrlSchema.optional(),
        provider: createCaseInsensitiveEnum(["generic", ...names]).optional(),
        auth: createCaseInsensitiveEnum(AUTH_SCHEMES).optional(),
        deployments: deploymentsSchema.optional(),
      }),
    )
    .default({})
    .transform((configured, context) => {
      const doors = new Map(builtInDoors);
      for (const [name, door] of Object.entries(configured)) {
        const { wire = findWire({ ...door, name }), baseUrl } = { ...builtInDoors.get(door.provider ?? name), ...door };
        if (wire && baseUrl) doors.set(name, { ...door, wire, baseUrl });
        else
          context.addIssue({
            code: "custom",
            path: [name, wire ? "baseUrl" : "wire"],
            message: "is required for a door that is not built in",
            fatal: true,
          });
      }
      return doors as ReadonlyMap<string, DoorSettings>;
    });

const chainsSchema = z
  .record(lowerCaseNameSchema, chainLinksSchema)
  .default({})
  .transform((configured) => new Map(Object.entries(configured)) as ReadonlyMap<string, readonly ChainLink[]>);

const flowsSchema = z.strictObject({
  sweepGraceMs: durationMsSchema.default(5 * MINUTE_MS),
  thresholds: z
    .strictObject({
      queuedLostMs: lostAfterMsSchema.default(7 * DAY_MS),
      runningLostMs: lostAfterMsSchema.default(6 * HOUR_MS),
      humanReviewLostMs: lostAfterMsSchema.default(30 * DAY_MS),
      replyLostMs: lostAfterMsSchema.default(7 * DAY_MS),
      externalCallLostMs: lostAfterMsSchema.default(7 * DAY_MS),
      externalCallGraceMs: lostAfterMsSchema.default(HOUR_MS),
      crossAgentCallbackLostMs: lostAfterMsSchema.default(7 * DAY_MS),
    })
    .default({}),
  rateLimits: z
    .strictObject({
      createPerSecPerController: limitSchema.default(10),
      maxActivePerController: limitSchema.default(50),
      pingPerMinPerFlow: limitSchema.default(60),
      maxStorageMbPerController: limitSchema.default(1024),
    })
    .default({}),
  cache: z.strictObject({ maxEntries: z.number().int().min(0).max(1_000_000).default(1000) }).default({}),
});

const reportsSchema = z.strictObject({
  credits: z
    .array(
      z.strictObject({
        door: lowerCaseNameSchema,
        amountUsd: usdSchema,
        expires: z.string().date("must be a date such as 2025-06-30").optional(),
      }),
    )
    .default([]),
  discounts: z.array(z.strictObject({ door: lowerCaseNameSchema, percent: z.number().min(0).max(100) })).default([]),
  subscriptions: z.array(z.strictObject({ name: createLineSchema(100), usdPerMonth: usdSchema })).default([]),
});

const publicUrlSchema = baseUrlSchema
  .refine((url) => !/[?#@]/.test(url), "must have no query, fragment or credentials")
  .transform((url) => new URL(url).href.replace(/\/+$/, ""));

export const priceFeedSchema = z.strictObject({
  format: createCaseInsensitiveEnum(["litellm", "openrouter"] as const),
  url: httpUrlSchema,
});

/** The schema of purser.yaml. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type
export const createFileSettingsSchema = (providers: ProviderCatalog) =>
  z
    .strictObject({
      timezone: timeZoneSchema.optional(),
      doors: createDoorsSchema(providers),
      chains: chainsSchema,
      spend: z
        .strictObject({
          reserveTtlMs: timerMsSchema.positive().default(15 * MINUTE_MS),
          runaway: z
            .strictObject({ usdPer10Min: usdSchema.positive().optional(), freeze: z.boolean().default(false) })
            .default({}),
        })
        .default({}),
      proxy: z
        .strictObject({
          holdWaitMs: timerMsSchema.default(240 * SECOND_MS),
          idleTimeoutMs: timerMsSchema.positive().default(15 * MINUTE_MS),
        })
        .default({}),
      priceFeeds: z.array(priceFeedSchema).default([]),
      reports: reportsSchema.default({}),
      alerts: z
        .strictObject({
          webhooks: z
            .array(
              z.strictObject({
                url: httpUrlSchema,
                format: createCaseInsensitiveEnum(["json", "slack"]).default("json"),
              }),
            )
            .default([]),
        })
        .default({}),
      publicUrl: publicUrlSchema.optional(),
      heartbeatUrl: httpUrlSchema.optional(),
      flows: flowsSchema.default({}),
      jobs: z.record(z.enum(JOB_NAMES), cronSchema).default({}),
    })
    .transform((settings, context) => {
      const validateDoorReference = (door: string, path: (string | number)[], expectedWire?: WireFormat): void => {
        const doorSettings = settings.doors.get(door);
        if (doorSettings && (expectedWire ?? doorSettings.wire) === doorSettings.wire) return;
        const message = doorSettings
          ? "must share a wire format with the first door of its chain"
          : `no door found with name "${door}"`;
        context.addIssue({ code: "custom", path: [...path, "door"], message });
      };
      for (const [name, links] of settings.chains) {
        links.forEach(({ door }, index) =>
          validateDoorReference(door, ["chains", name, index], settings.doors.get(links[0]!.door)?.wire),
        );
      }
      for (const listName of ["credits", "discounts"] as const) {
        settings.reports[listName].forEach(({ door }, index) =>
          validateDoorReference(door, ["reports", listName, index]),
        );
      }
      return settings;
    });

export type FileSettings = z.output<ReturnType<typeof createFileSettingsSchema>>;
