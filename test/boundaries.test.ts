import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "./support/helpers";
import { PROJECT_ROOT } from "./support/processes";

const IMPORTS = [
  ["src/domain/spend/a", "src/reporting/a", ["admission-cannot-reach-reporting", "layer-order"]],
  ["src/proxy/b", "src/reporting/b", ["admission-cannot-reach-reporting"]],
  ["src/domain/plans/c", "src/reporting/c", ["layer-order"]],
  ["src/domain/alerts/d", "src/domain/spend/d", ["layer-order"]],
  ["src/domain/flows/e", "bot/e", ["layer-order"]],
  ["src/db/f", "jobs/f", ["layer-order"]],
  ["src/reporting/g", "src/cli/g", ["layer-order"]],
  ["src/http/h", "src/proxy/h", ["independent-adapters"]],
  ["bot/i", "src/runtime/i", ["runtime-only-from-entry-points"]],
  ["src/client/j", "src/lib/j", ["client-imports-only-types"]],
  ["src/lib/k", "src/lib/k", ["no-file-cycles"]],
  ["src/reporting/l", "src/domain/spend/l", []],
  ["src/cli/m", "src/client/m", []],
  ["src/main", "src/runtime/n", []],
];

test("the dependency rules report each forbidden import, and no allowed one", () => {
  const directory = createTempDirectory();
  for (const [from, to] of IMPORTS) {
    for (const file of [from, to]) fs.mkdirSync(path.join(directory, path.dirname(file)), { recursive: true });
    fs.writeFileSync(path.join(directory, `${to}.ts`), "export const value = 1;\n");
    fs.writeFileSync(
      path.join(directory, `${from}.ts`),
      `export { value } from "./${path.relative(path.dirname(from), to)}";\n`,
    );
  }

  const { stdout } = spawnSync(
    path.join(PROJECT_ROOT, "node_modules/.bin/depcruise"),
    ["--config", path.join(PROJECT_ROOT, ".dependency-cruiser.js"), "--output-type", "json", "src", "jobs", "bot"],
    { cwd: directory, encoding: "utf8" },
  );

  const { violations } = JSON.parse(stdout).summary;
  const listViolatedRules = (file) =>
    violations.filter(({ from }) => from === `${file}.ts`).map(({ rule }) => rule.name);
  expect(IMPORTS.map(([from, to]) => [from, to, listViolatedRules(from).sort()])).toEqual(IMPORTS);
});
