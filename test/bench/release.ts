import { execSync } from "node:child_process";
import { BUILT_IN_DOORS } from "../../src/providers/registry";
import { createFixture, createScratchDirectory, PROJECT_ROOT } from "./fixture";
import { formatNumber } from "./measure";

const RELEASE_COMMIT = "d68bedf";

function buildRelease() {
  const directory = createScratchDirectory();
  execSync(`git archive ${RELEASE_COMMIT} | tar -x -C "${directory}"`, { cwd: PROJECT_ROOT });
  execSync("npm ci --include=dev --no-audit --no-fund && npm run build", { cwd: directory, stdio: "ignore" });
  return directory;
}

/**
 * The project directory of each build to measure. `--release` adds release 0.1.0, which it builds from the Git
 * history, and `--release=DIRECTORY` adds a checkout of it that is already built.
 */
export function prepareBuilds(): { current: string; release?: string } {
  const flag = process.argv.find((argument) => /^--release(=|$)/.test(argument));
  if (flag === undefined) return { current: PROJECT_ROOT };
  return { current: PROJECT_ROOT, release: flag.slice("--release=".length) || buildRelease() };
}

/** A fixture whose settings name only the door `openai`, since release 0.1.0 has fewer built-in doors. */
export function createBuildFixture(root: string, { baseUrl = "http://127.0.0.1:1", settings = {}, env = {} } = {}) {
  const omittedDoors = Object.fromEntries([...BUILT_IN_DOORS.keys()].map((door) => [door, undefined]));
  return createFixture({ root, env, settings: { ...settings, doors: { ...omittedDoors, openai: { baseUrl } } } });
}

/** Calls `operation` for each build in turn, and returns its results by build name. */
export async function mapBuilds<Input, Result>(inputs: Record<string, Input>, operation: (input: Input) => Result) {
  const results: Record<string, Awaited<Result>> = {};
  for (const [name, input] of Object.entries(inputs)) results[name] = await operation(input);
  return results;
}

export function formatBuildComparison({ current, release }: Record<string, number>, unit: string) {
  const text = `${formatNumber(current)} ${unit}`;
  return release === undefined ? text : `${text}, ${formatNumber(current / release)}× 0.1.0's ${formatNumber(release)}`;
}
