import type { WireFormat } from "../config/settings-schema";
import { getWireProvider, type Provider } from "../providers/registry";

export interface AgentDoor {
  name: string;
  provider: Provider;
  /** The base URL that the provider's SDKs expect. */
  baseUrl: string;
}

/** The settings that point one command-line client at Purser. */
export interface ClientRecipe {
  variables: Record<string, string>;
  configFile?: { path: string; instruction: string; lines: string[] };
  /** What has the effect of `configFile` for one process. */
  overrides?: { variables?: Record<string, string>; settings?: string[] };
  /** The SDK variables that must not be set beside `variables`. */
  conflictingVariables?: string[];
}

type RecipeBuilder = (doors: AgentDoor[], token: string) => ClientRecipe | undefined;

export interface Client {
  /** The name of its executable. */
  command: string;
  /** Its other names, including its npm package without the scope. */
  aliases: string[];
  label: string;
  /** A built-in door that can serve it. */
  door: string;
  /** Uses the first door that can serve the client. Returns undefined if there is none. */
  buildRecipe: RecipeBuilder;
}

export const TOKEN_VARIABLE = "PURSER_AGENT_TOKEN";

/** opencode's id for each provider, and the version prefix that it does not add to a base URL. */
const OPENCODE_PROVIDERS = [
  { providerName: "anthropic", id: "anthropic", suffix: "/v1" },
  { providerName: "openai", id: "openai", suffix: "" },
  { providerName: "gemini", id: "google", suffix: "/v1beta" },
];

const findBaseUrl = (doors: AgentDoor[], wire: WireFormat): string | undefined =>
  doors.find(({ provider }) => provider.sdk === getWireProvider(wire).sdk)?.baseUrl;

const buildClaudeCodeRecipe: RecipeBuilder = (doors, token) => {
  const baseUrl = findBaseUrl(doors, "anthropic");
  if (baseUrl === undefined) return undefined;
  // Given only ANTHROPIC_API_KEY, it asks whether to use the key, and the default answer is No.
  return {
    variables: { ANTHROPIC_BASE_URL: baseUrl, ANTHROPIC_AUTH_TOKEN: token },
    conflictingVariables: ["ANTHROPIC_API_KEY"],
  };
};

const buildCodexRecipe: RecipeBuilder = (doors, token) => {
  const baseUrl = findBaseUrl(doors, "openai");
  if (baseUrl === undefined) return undefined;
  // A table header would capture the top-level keys that follow these lines in an existing file.
  const lines = [
    `model_provider = "purser"`,
    `web_search = "disabled"`,
    `model_providers.purser.name = "Purser"`,
    `model_providers.purser.base_url = "${baseUrl}"`,
    `model_providers.purser.env_key = "${TOKEN_VARIABLE}"`,
    `model_providers.purser.wire_api = "responses"`,
  ];
  return {
    overrides: { settings: lines.map((line) => line.replace(" = ", "=")) },
    variables: { [TOKEN_VARIABLE]: token },
    configFile: {
      path: "~/.codex/config.toml",
      instruction: "It ignores OPENAI_BASE_URL, and bypasses Purser without these lines at the top of",
      lines,
    },
  };
};

const buildGeminiCliRecipe: RecipeBuilder = (doors, token) => {
  const baseUrl = findBaseUrl(doors, "gemini");
  if (baseUrl === undefined) return undefined;
  const authType = "gemini-api-key";
  return {
    overrides: { variables: { GEMINI_CLI_AUTH_OVERRIDE: authType } },
    variables: { GOOGLE_GEMINI_BASE_URL: baseUrl, GEMINI_API_KEY: token },
    configFile: {
      path: "~/.gemini/settings.json",
      instruction: "Merge this into",
      lines: [`{ "security": { "auth": { "selectedType": "${authType}" } } }`],
    },
  };
};

const buildOpencodeRecipe: RecipeBuilder = (doors, token) => {
  const providers = OPENCODE_PROVIDERS.flatMap(({ providerName, id, suffix }) => {
    const door = doors.find(({ provider }) => provider.name === providerName && provider.wire === providerName);
    return door ? [{ id, baseUrl: door.baseUrl + suffix }] : [];
  });
  if (providers.length === 0) return undefined;
  const lines = [
    "{",
    `  "enabled_providers": [${providers.map(({ id }) => `"${id}"`).join(", ")}],`,
    `  "provider": {`,
    ...providers.map(
      ({ id, baseUrl }, index) =>
        `    "${id}": { "options": { "baseURL": "${baseUrl}", "apiKey": "{env:${TOKEN_VARIABLE}}" } }` +
        (index < providers.length - 1 ? "," : ""),
    ),
    "  }",
    "}",
  ];
  return {
    overrides: { variables: { OPENCODE_CONFIG_CONTENT: lines.join("") } },
    variables: { [TOKEN_VARIABLE]: token },
    configFile: {
      path: "~/.config/opencode/opencode.json",
      instruction: "Merge this into",
      lines,
    },
  };
};

export const CLIENTS: readonly Client[] = [
  {
    command: "claude",
    aliases: ["claude-code"],
    label: "Claude Code",
    door: "anthropic",
    buildRecipe: buildClaudeCodeRecipe,
  },
  { command: "codex", aliases: [], label: "Codex", door: "openai", buildRecipe: buildCodexRecipe },
  {
    command: "gemini",
    aliases: ["gemini-cli"],
    label: "Gemini CLI",
    door: "gemini",
    buildRecipe: buildGeminiCliRecipe,
  },
  {
    command: "opencode",
    aliases: ["opencode-ai"],
    label: "opencode",
    door: "anthropic",
    buildRecipe: buildOpencodeRecipe,
  },
];

/** `name` is a client's command or one of its aliases, in any letter case. */
export function findClient(name: string): Client | undefined {
  const normalizedName = name
    .trim()
    .toLowerCase()
    .replace(/[\s_]+/g, "-");
  return CLIENTS.find(({ command, aliases }) => command === normalizedName || aliases.includes(normalizedName));
}

export const describeMissingDoor = ({ label, door }: Client): string =>
  `No live door can serve ${label}. Add a key with \`purser init\`, or run: purser go-live ${door}`;
