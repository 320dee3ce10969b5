import type { Connection } from "../client/connection";
import type { WireFormat } from "../config/settings-schema";
import type { LiveDoorList } from "../contracts/agents";
import { createValidationError } from "../lib/errors";
import { PROVIDER_DESCRIPTORS, resolveProvider } from "../providers/registry";
import { type AgentDoor, type Client, CLIENTS, describeMissingDoor, findClient } from "./client-recipes";

/** A command-line client, or the SDKs of one door. */
export type ClientChoice = Client | { sdkDoor: string };

export interface AgentSettings {
  name: string;
  token: string;
  doors: AgentDoor[];
  /** Default: every door's SDKs, and every command-line client. */
  client?: ClientChoice;
}

const hasOwnSdk = (door: string): boolean => PROVIDER_DESCRIPTORS.some(({ name, sdk }) => name === door && sdk);

const formatExport = (variable: string, value: string): string => `export ${variable}="${value}"`;

/**
 * `url` is the worker's, as the agent reaches it. The door of an SDK's own provider comes first, so that it takes
 * precedence for that SDK's variables.
 */
export function resolveAgentDoors({ doors }: LiveDoorList, url: string): AgentDoor[] {
  return [...doors]
    .sort((a, b) => Number(hasOwnSdk(b.name)) - Number(hasOwnSdk(a.name)))
    .map(({ name, wire, provider: providerName }) => {
      const provider = resolveProvider({ name, wire: wire as WireFormat, provider: providerName, baseUrl: url });
      return { name, provider, baseUrl: `${url}/doors/${name}${provider.sdk.baseUrlSuffix}` };
    });
}

export const fetchLiveDoors = (connection: Connection): Promise<LiveDoorList> =>
  connection.get("/routing-spend/live-doors");

/** The base URLs begin with the worker's `publicUrl`, or with `defaultUrl` if that is not set. */
export async function fetchAgentDoors(connection: Connection, defaultUrl = connection.url): Promise<AgentDoor[]> {
  const liveDoors = await fetchLiveDoors(connection);
  return resolveAgentDoors(liveDoors, liveDoors.publicUrl ?? defaultUrl);
}

/** `text` names a command-line client, or one of `doorNames` for its SDKs. The suffix `-sdk` selects the door. */
export function parseClientChoice(text: string, doorNames: string[], field = "--client"): ClientChoice {
  const sdkDoor = text
    .trim()
    .toLowerCase()
    .replace(/[\s_-]sdk$/, "");
  const choice = findClient(text) ?? (doorNames.includes(sdkDoor) ? { sdkDoor } : undefined);
  if (choice) return choice;
  const names = [...CLIENTS.map(({ command }) => command), ...doorNames.map((door) => `${door}-sdk`)];
  throw createValidationError(field, `expected one of ${names.join(", ")}, got "${text}"`);
}

export function buildSdkVariables({ provider: { sdk }, baseUrl }: AgentDoor, token: string): Record<string, string> {
  return { [sdk.baseUrlVariable]: baseUrl, [sdk.keyVariable]: token };
}

/** If doors share SDK variables, all but the first door's are commented out. */
function formatDoorBlocks(doors: AgentDoor[], token: string): string[] {
  return doors.map((door, index) => {
    const { sdk } = door.provider;
    const isAlternative = doors
      .slice(0, index)
      .some(({ provider }) => provider.sdk.baseUrlVariable === sdk.baseUrlVariable);
    const exportLines = Object.entries(buildSdkVariables(door, token)).map(([name, value]) =>
      formatExport(name, value),
    );
    return [
      `# Door ${door.name}, for ${sdk.label}${isAlternative ? ", instead of the door above that sets the same variables" : ""}`,
      ...exportLines.map((line) => (isAlternative ? `# ${line}` : line)),
    ].join("\n");
  });
}

function formatClientBlock({ label, buildRecipe }: Client, doors: AgentDoor[], token: string): string | undefined {
  const recipe = buildRecipe(doors, token);
  if (!recipe) return undefined;
  const { variables, configFile } = recipe;
  return [
    `# ${label}`,
    ...Object.entries(variables).map(([variable, value]) => formatExport(variable, value)),
    ...(configFile
      ? [
          `# ${configFile.instruction} ${configFile.path} (remove each "#"):`,
          ...configFile.lines.map((line) => `#   ${line}`),
        ]
      : []),
  ].join("\n");
}

/** Returns a valid shell script with the settings of `client`. */
export function formatClientSettings({ name, token, doors, client }: AgentSettings): string {
  if (client && "command" in client) {
    const block = formatClientBlock(client, doors, token) ?? `# ${describeMissingDoor(client)}`;
    return `${block}\n\n# Or, with no settings to keep: purser run --agent ${name} -- ${client.command}`;
  }
  const blocks = client
    ? formatDoorBlocks(
        doors.filter((door) => door.name === client.sdkDoor),
        token,
      )
    : [...formatDoorBlocks(doors, token), ...CLIENTS.flatMap((each) => formatClientBlock(each, doors, token) ?? [])];
  return blocks.join("\n\n") || `# No door is live for it yet. Afterwards, run: purser agents env ${name}`;
}

/** Returns a valid shell script that also shows the agent's new token. */
export function formatAgentSettings(settings: AgentSettings): string {
  const { name, token } = settings;
  return `# Settings for ${name}. Its token is shown only once:\n# ${token}\n\n${formatClientSettings(settings)}`;
}
