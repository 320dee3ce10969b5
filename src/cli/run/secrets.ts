import { listDatabaseUrlSecrets, isValidDatabaseUrl } from "../../config/database-url";
import { readValidEnvEntries } from "../../config/env-file";
import type { Home } from "../../config/home";
import { PROVIDER_DESCRIPTORS } from "../../providers/registry";

const SECRET_VARIABLE_PATTERN = /^PURSER_((ADMIN_)?KEY_\w+|(AGENT_|TELEGRAM_)?TOKEN|DATABASE_URL)$/i;
const KEY_SUFFIX_PATTERN = /_(API_KEY|API_TOKEN|AUTH_TOKEN|ADMIN_KEY|ADMIN_API_KEY|PROVISIONING_KEY)$/;

/** What precedes the suffix in the variables of SDKs and clients, where that is not a provider's name. */
const OTHER_KEY_PREFIXES = [
  ...["GOOGLE", "GOOGLE_GENERATIVE_AI", "GOOGLE_GENAI", "CODEX", "CLAUDE", "AZURE", "AZURE_OPENAI"],
  ...["ANTHROPIC_FOUNDRY", "TOGETHER_AI", "TOGETHERAI", "PPLX", "PERPLEXITYAI", "GROK"],
];

/** Each is another credential, or sends a client's calls to another server than its base URL. */
const BYPASS_VARIABLES = [
  ...["CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"],
  ...["AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_AD_TOKEN", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"],
  "OPENAI_API_BASE",
];

// A shorter secret may be a part of an unrelated value, so it matches only a whole value.
const MIN_EMBEDDED_SECRET_LENGTH = 12;

/** Reads both `env` and the `.env` file, because a value that is overridden may still be valid. */
function listSecretValues(env: NodeJS.ProcessEnv, home: Home): string[] {
  const fileEntries = [...readValidEnvEntries(home.envFile)].map(([name, { value }]) => [name, value] as const);
  return [...Object.entries(env), ...fileEntries]
    .filter(([name]) => SECRET_VARIABLE_PATTERN.test(name))
    .map(([, value = ""]) => value.trim())
    .flatMap((value) => (isValidDatabaseUrl(value) ? [value, ...listDatabaseUrlSecrets(value)] : [value]))
    .filter((value) => value !== "");
}

/** Whether `name` is one of Purser's own variables, a provider's key, or a way around a door. */
export function isWithheldVariable(name: string, doorNames: string[]): boolean {
  const upperCaseName = name.toUpperCase();
  if (upperCaseName.startsWith("PURSER_") || BYPASS_VARIABLES.includes(upperCaseName)) return true;
  const providerNames = [...PROVIDER_DESCRIPTORS.map((descriptor) => descriptor.name), ...doorNames];
  const prefixes = [
    ...providerNames.map((provider) => provider.toUpperCase().replace(/\W/g, "_")),
    ...OTHER_KEY_PREFIXES,
  ];
  const suffix = KEY_SUFFIX_PATTERN.exec(upperCaseName);
  return suffix !== null && prefixes.includes(upperCaseName.slice(0, suffix.index));
}

/** Returns `env` without each variable that has a withheld name, or that contains one of Purser's secrets. */
export function removeSecrets(env: NodeJS.ProcessEnv, home: Home, doorNames: string[]): NodeJS.ProcessEnv {
  const secrets = listSecretValues(env, home);
  const containsSecret = (value: string): boolean =>
    secrets.some((secret) =>
      secret.length < MIN_EMBEDDED_SECRET_LENGTH ? value.trim() === secret : value.includes(secret),
    );
  return Object.fromEntries(
    Object.entries(env).filter(([name, value = ""]) => !isWithheldVariable(name, doorNames) && !containsSecret(value)),
  );
}
