import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { readTextFile } from "../../config/home";
import { hasErrorCode } from "../../lib/errors";
import type { AgentDoor } from "../client-recipes";
import { findClientByPath, type Program } from "./launch";
import { isWithheldVariable } from "./secrets";

/** Files whose settings take precedence over what `purser run` passes to a client. `pattern` matches such a setting. */
const OVERRIDING_FILES: Record<string, { listFiles(env: NodeJS.ProcessEnv): string[]; pattern: RegExp }> = {
  claude: {
    listFiles: (env) => [
      path.join(env.CLAUDE_CONFIG_DIR ?? path.join(os.homedir(), ".claude"), "settings.json"),
      ".claude/settings.json",
      ".claude/settings.local.json",
    ],
    pattern: /"(ANTHROPIC_(?:BASE_URL|AUTH_TOKEN)|CLAUDE_CODE_USE_(?:BEDROCK|VERTEX|FOUNDRY))"\s*:/,
  },
  gemini: {
    listFiles: () => (process.cwd() === os.homedir() ? [] : [".gemini/settings.json"]),
    pattern: /"(selectedType)"\s*:\s*"(?!gemini-api-key")/,
  },
};

const CODEX_PROVIDER_FLAG_PATTERN = /^(--oss$|--profile\b|-p$|(-c|--config=)?model_provider\s*=)/;

/** Returns "" unless `file` is a regular file that this user can read. */
function readOptionalFile(file: string): string {
  try {
    return fs.existsSync(file) && fs.statSync(file).isFile() ? readTextFile(file) : "";
  } catch (error) {
    if (hasErrorCode(error, "bad_setting")) return "";
    throw error;
  }
}

function listSettingWarnings({ client, argv }: Program, env: NodeJS.ProcessEnv): string[] {
  if (!client) return [];
  const flag = client.command === "codex" && argv.find((word) => CODEX_PROVIDER_FLAG_PATTERN.test(word));
  if (flag) return [`With ${flag}, Codex may select another provider, and bypass Purser.`];
  const rule = OVERRIDING_FILES[client.command];
  return [...new Set(rule?.listFiles(env).map((file) => path.resolve(file)))].flatMap((file) => {
    const setting = rule!.pattern.exec(readOptionalFile(file))?.[1];
    return setting ? [`${file} sets ${setting}, which overrides this run. ${client.label} may bypass Purser.`] : [];
  });
}

/** For a client that the command starts indirectly, such as through `sh -c`. */
function listWrapperWarnings({ client: directClient, argv }: Program, doors: AgentDoor[]): string[] {
  if (directClient) return [];
  const clients = new Set(
    argv.flatMap((word) => word.split(/[\s;&|()'"]+/)).flatMap((word) => findClientByPath(word) ?? []),
  );
  return [...clients].flatMap(({ label, command, buildRecipe }) => {
    const recipe = buildRecipe(doors, "");
    if (!recipe) return [`No live door can serve ${label}, so it would bypass Purser if this command starts it.`];
    return recipe.overrides?.settings
      ? [`${label} would bypass Purser if this command starts it. Start it as: purser run -- ${command}`]
      : [];
  });
}

function listDotenvWarnings(doors: AgentDoor[]): string[] {
  const doorNames = doors.map(({ name }) => name);
  const keyNames = [
    ...readOptionalFile(".env").matchAll(/^\s*(?:export\s+)?(\w+_(?:KEY|TOKEN))\s*=\s*["']?(?!purser-)[\w-]/gm),
  ]
    .map(([, name]) => name!)
    .filter((name) => isWithheldVariable(name, doorNames));
  return keyNames.length > 0
    ? [`${path.resolve(".env")} has ${keyNames.join(", ")}. A program that reads it can bypass Purser.`]
    : [];
}

/** One message for each known way in which the program's calls could go around Purser. */
export function listBypassWarnings(program: Program, doors: AgentDoor[], env: NodeJS.ProcessEnv): string[] {
  return [...listSettingWarnings(program, env), ...listWrapperWarnings(program, doors), ...listDotenvWarnings(doors)];
}
