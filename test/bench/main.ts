// Runs each *.bench.ts in its own process: `npm run bench`, `npm run bench -- admission proxy`, `npm run bench -- --peers`.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const args = process.argv.slice(2);
const flags = args.filter((arg) => arg.startsWith("--"));
const requestedSuites = args.filter((arg) => !arg.startsWith("--"));
const availableSuites = fs.readdirSync(__dirname).flatMap((file) => /^(.+)\.bench\.ts$/.exec(file)?.[1] ?? []);

const unknownSuite = requestedSuites.find((name) => !availableSuites.includes(name));
if (unknownSuite) {
  console.error(`Unknown benchmark suite "${unknownSuite}". Available: ${availableSuites.join(", ")}.`);
  process.exit(2);
}

console.log(`${os.availableParallelism()} cores of ${os.cpus()[0].model}, Node ${process.version}`);
for (const name of requestedSuites.length > 0 ? requestedSuites : availableSuites) {
  console.log(`\n## ${name}`);
  const file = path.join(__dirname, `${name}.bench.ts`);
  const { status } = spawnSync(process.execPath, ["--import", "tsx", file, ...flags], { stdio: "inherit" });
  if (status !== 0) process.exitCode = 1;
}
