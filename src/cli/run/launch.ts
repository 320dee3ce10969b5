import path from "node:path";
import { PurserError } from "../../lib/errors";
import { isLoopbackHost } from "../../lib/network-settings";
import { buildSdkVariables } from "../agent-settings";
import {
  type AgentDoor,
  type Client,
  CLIENTS,
  describeMissingDoor,
  findClient,
  TOKEN_VARIABLE,
} from "../client-recipes";

/** A command, and the client that it starts. */
export interface Program {
  argv: string[];
  client?: Client;
  /** The index in `argv` of the client's first argument. */
  argumentIndex: number;
}

export interface Launch {
  argv: string[];
  env: NodeJS.ProcessEnv;
}

const PACKAGE_RUNNERS = ["npx", "bunx", "pnpx"];
const SETTING_FLAG_PATTERN = /^(-c|--config)/;

/** Finds the client that a path or a package names, such as `/usr/bin/codex` or `@openai/codex@latest`. */
export const findClientByPath = (word: string): Client | undefined =>
  findClient(path.basename(word).replace(/(@.*|\.(exe|cmd|js))$/i, ""));

/** Throws if the command starts a client that none of `doors` can serve, because it would use its own sign-in. */
export function identifyProgram(argv: string[], doors: AgentDoor[]): Program {
  const isPackageRunner = PACKAGE_RUNNERS.includes(path.basename(argv[0]!));
  const index = isPackageRunner ? argv.findIndex((word, wordIndex) => wordIndex > 0 && !word.startsWith("-")) : 0;
  const client = findClientByPath(argv[index] ?? "");
  if (client && !client.buildRecipe(doors, "")) throw new PurserError("conflict", describeMissingDoor(client));
  return { argv, client, argumentIndex: index + 1 };
}

/** Each setting is a `-c` option. They go beside the user's own, so that all belong to the same subcommand. */
function insertSettings({ argv, argumentIndex }: Program, settings: string[]): string[] {
  const options = argv.includes("--", argumentIndex) ? argv.slice(0, argv.indexOf("--", argumentIndex)) : argv;
  const flagIndex = options.findLastIndex((word) => SETTING_FLAG_PATTERN.test(word));
  const index = Math.max(argumentIndex, flagIndex);
  return [...argv.slice(0, index), ...settings.flatMap((setting) => ["-c", setting]), ...argv.slice(index)];
}

/** An HTTP proxy cannot reach this machine's loopback, and would be sent the token. */
function buildProxyExemption(env: NodeJS.ProcessEnv, url: string): Record<string, string> {
  const { hostname } = new URL(url);
  if (!isLoopbackHost(hostname) || !Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name))) return {};
  const hosts = env.no_proxy || env.NO_PROXY;
  const noProxy = hosts === "*" ? hosts : [hosts, hostname].filter(Boolean).join(",");
  return { NO_PROXY: noProxy, no_proxy: noProxy };
}

/** Sets the variables of every SDK and client, because the program may start any of them. `env` must have no secret. */
export function buildLaunch(
  program: Program,
  env: NodeJS.ProcessEnv,
  { doors, url, token }: { doors: AgentDoor[]; url: string; token: string },
): Launch {
  const variables: NodeJS.ProcessEnv = {
    ...env,
    ...buildProxyExemption(env, url),
    PURSER_URL: url,
    [TOKEN_VARIABLE]: token,
  };
  // The first door takes precedence.
  for (const door of [...doors].reverse()) Object.assign(variables, buildSdkVariables(door, token));
  for (const recipe of CLIENTS.map(({ buildRecipe }) => buildRecipe(doors, token)))
    Object.assign(variables, recipe?.variables, recipe?.overrides?.variables);

  const recipe = program.client?.buildRecipe(doors, token);
  for (const name of recipe?.conflictingVariables ?? []) delete variables[name];
  return { argv: insertSettings(program, recipe?.overrides?.settings ?? []), env: variables };
}
