import path from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { PROJECT_ROOT, spawnProcess } from "../support/processes";

const runNode = async (...args) => JSON.parse((await spawnProcess(process.execPath, args).ended).stdout);

test("the package exports the same names to CommonJS and ESM, and loads only the client", async () => {
  const [required, imported] = await Promise.all([
    runNode("-e", 'console.log(JSON.stringify([Object.keys(require("purser")), Object.keys(require.cache)]))'),
    runNode("--input-type=module", "-e", 'console.log(JSON.stringify(Object.keys(await import("purser"))))'),
  ]);
  const [names, files] = required;
  expect(names.sort()).toEqual([
    "FlowEndedError",
    "PurserClient",
    "PurserError",
    "RefusedError",
    "StepError",
    "newCorrelationId",
  ]);
  expect(imported).toEqual(expect.arrayContaining(names));
  expect([...new Set(files.map(path.dirname))]).toEqual([path.join(PROJECT_ROOT, "dist/src/client")]);
});

test("the client's type declarations depend only on zod", () => {
  const program = ts.createProgram([path.join(PROJECT_ROOT, "dist/src/client/index.d.ts")], {
    types: [],
    noLib: true,
    moduleResolution: ts.ModuleResolutionKind.Node10,
  });
  const packages = program
    .getSourceFiles()
    .flatMap(({ fileName }) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(fileName)?.[1] ?? []);
  expect([...new Set(packages)]).toEqual(["zod"]);
});
