import os from "node:os";
import nodePath from "node:path";
import { z } from "zod";
import { createCaseInsensitiveEnum } from "../contracts/common";
import { getFirstIssue, PurserError } from "../lib/errors";
import { getDatabaseName, INVALID_DATABASE_URL_MESSAGE, isValidDatabaseUrl } from "./database-url";
import { readEnvFile } from "./env-file";
import { expandTilde, type Home, resolveHome } from "./home";
import { DEFAULT_HOST, DEFAULT_PORT } from "./listen-address";

export const TELEGRAM_API_ROOT = "https://api.telegram.org";

export interface TelegramSettings {
  token: string;
  chatId?: number;
  operators: number[];
  topicId?: number;
  lifelineChatId?: number;
  apiRoot?: string;
}

/** Absolute paths of PEM files. */
export interface TlsSettings {
  certFile: string;
  keyFile: string;
}

export interface Environment {
  home: Home;
  /** The PostgreSQL database that several workers share. Without it, the database is an SQLite file in `home`. */
  databaseUrl?: string;
  host: string;
  port: number;
  tls?: TlsSettings;
  adminToken?: string;
  machineId: string;
  logLevel: string;
  telegram?: TelegramSettings;
  /** Provider credentials, by the name of their variable. See `getKeyVariableName` and `getAdminKeyVariableName`. */
  keys: ReadonlyMap<string, string>;
}

const KEY_VARIABLE_PATTERN = /^PURSER_(ADMIN_)?KEY_\w+$/;

const toVariableSuffix = (name: string): string => name.toUpperCase().replace(/\W/g, "_");
export const getKeyVariableName = (keyRef: string): string => `PURSER_KEY_${toVariableSuffix(keyRef)}`;
export const getAdminKeyVariableName = (door: string): string => `PURSER_ADMIN_KEY_${toVariableSuffix(door)}`;

export const httpUrlSchema = z
  .string()
  .refine(
    (url) => /^https?:\/\/\S+$/i.test(url) && URL.canParse(url),
    "must be a URL that begins with http:// or https://",
  );
export const baseUrlSchema = httpUrlSchema.transform((url) => url.replace(/\/+$/, ""));

export const secretSchema = z
  .string()
  .regex(/^[!#-&(-~]+$/, "must be pasted as it was issued, with no spaces, quotes or accented letters");
export const botTokenSchema = z.string().regex(/^\d+:[\w-]+$/, "must look like 123456:ABC-def, as BotFather gave it");

const createIntegerSchema = (pattern: RegExp, message: string): z.ZodEffects<z.ZodString, number> =>
  z.string().regex(pattern, message).transform(Number);
const chatIdSchema = createIntegerSchema(/^-?\d{1,16}$/, "must be a numeric chat id, such as -1001234567890");
const INVALID_PORT_MESSAGE = "must be a port number from 0 to 65535";

const variablesSchema = z.object({
  PURSER_DATABASE_URL: z.string().refine(isValidDatabaseUrl, INVALID_DATABASE_URL_MESSAGE).optional(),
  PURSER_HOST: z
    .string()
    .regex(/^[\w.:%-]+$/, "must be a host name or address, such as 127.0.0.1")
    .default(DEFAULT_HOST),
  PURSER_PORT: createIntegerSchema(/^\d+$/, INVALID_PORT_MESSAGE)
    .pipe(z.number().max(65535, INVALID_PORT_MESSAGE))
    .default(DEFAULT_PORT),
  PURSER_TLS_CERT: z.string().optional(),
  PURSER_TLS_KEY: z.string().optional(),
  PURSER_URL: httpUrlSchema.optional(),
  PURSER_TOKEN: secretSchema.max(512).optional(),
  PURSER_MACHINE_ID: z.string().max(255).optional(),
  PURSER_LOG_LEVEL: createCaseInsensitiveEnum(["debug", "info", "warn", "error"]).default("info"),
  PURSER_TELEGRAM_TOKEN: botTokenSchema.optional(),
  PURSER_TELEGRAM_CHAT_ID: chatIdSchema.optional(),
  PURSER_TELEGRAM_OPERATORS: z
    .string()
    .regex(/^[\s,;]*(\d{1,16}([\s,;]+|$))*$/, "must be numeric user ids, separated by commas")
    .transform((ids) => (ids.match(/\d+/g) ?? []).map(Number))
    .default(""),
  PURSER_TELEGRAM_TOPIC_ID: createIntegerSchema(/^\d{1,16}$/, "must be a numeric topic id").optional(),
  PURSER_TELEGRAM_LIFELINE_CHAT_ID: chatIdSchema.optional(),
  PURSER_TELEGRAM_API_ROOT: baseUrlSchema.optional(),
});

/** The workers of one database share its caps, so they count as one machine. They may reach it by different hosts. */
const getDefaultMachineId = (databaseUrl: string | undefined): string =>
  databaseUrl === undefined ? os.hostname() : `postgres:${getDatabaseName(databaseUrl)}`;

/** Reads `env` and the `.env` file in the home directory. `env` takes precedence, and an empty value counts as unset. */
export function loadEnvironment(env: NodeJS.ProcessEnv): Environment {
  const home = resolveHome(env);
  const values: Record<string, string> = {};
  const locationPrefixes = new Map<string, string>();
  const createVariableError = (name: string, problem: string): PurserError =>
    new PurserError("bad_setting", `${locationPrefixes.get(name) ?? ""}${name} ${problem}.`);

  for (const [name, { value, line }] of readEnvFile(home.envFile)) {
    if (!name.startsWith("PURSER_")) continue;
    locationPrefixes.set(name, `${home.envFile} line ${line}: `);
    if (name === "PURSER_HOME")
      throw createVariableError(
        name,
        "can only be set in the environment, because it determines the location of this file",
      );
    if (!(name in variablesSchema.shape) && !KEY_VARIABLE_PATTERN.test(name))
      throw createVariableError(name, "is not a known setting");
    values[name] = value;
  }
  for (const [name, value] of Object.entries(env)) {
    if (!name.startsWith("PURSER_") || !value?.trim()) continue;
    locationPrefixes.delete(name);
    values[name] = value.trim();
  }

  const keys = Object.entries(values).filter(([name]) => KEY_VARIABLE_PATTERN.test(name));
  const parsed = variablesSchema
    .extend(Object.fromEntries(keys.map(([name]) => [name, secretSchema])))
    .safeParse(values);
  if (!parsed.success) {
    const { path, problem } = getFirstIssue(parsed.error);
    throw createVariableError(String(path[0]), problem);
  }

  const variables = parsed.data as unknown as z.output<typeof variablesSchema>;
  const resolveTlsFile = (name: "PURSER_TLS_CERT" | "PURSER_TLS_KEY"): string => {
    const file = variables[name];
    if (!file)
      throw createVariableError(name, "is required, because HTTPS needs both PURSER_TLS_CERT and PURSER_TLS_KEY");
    // A path in `.env` is relative to that file.
    return nodePath.resolve(locationPrefixes.has(name) ? home.directory : ".", expandTilde(file));
  };
  const hasTls = Boolean(variables.PURSER_TLS_CERT || variables.PURSER_TLS_KEY);
  return {
    home,
    databaseUrl: variables.PURSER_DATABASE_URL,
    host: variables.PURSER_HOST,
    port: variables.PURSER_PORT,
    tls: hasTls
      ? { certFile: resolveTlsFile("PURSER_TLS_CERT"), keyFile: resolveTlsFile("PURSER_TLS_KEY") }
      : undefined,
    adminToken: variables.PURSER_TOKEN,
    machineId: variables.PURSER_MACHINE_ID ?? getDefaultMachineId(variables.PURSER_DATABASE_URL),
    logLevel: variables.PURSER_LOG_LEVEL,
    keys: new Map(keys),
    telegram:
      variables.PURSER_TELEGRAM_TOKEN === undefined
        ? undefined
        : {
            token: variables.PURSER_TELEGRAM_TOKEN,
            chatId: variables.PURSER_TELEGRAM_CHAT_ID,
            operators: variables.PURSER_TELEGRAM_OPERATORS,
            topicId: variables.PURSER_TELEGRAM_TOPIC_ID,
            lifelineChatId: variables.PURSER_TELEGRAM_LIFELINE_CHAT_ID,
            apiRoot: variables.PURSER_TELEGRAM_API_ROOT,
          },
  };
}
