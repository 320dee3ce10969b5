// Installs the dependencies and compiles the sources if they are out of date. It must run without node_modules.
const { execFileSync, execSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

process.chdir(path.join(__dirname, ".."));

const BUILD_STAMP_FILE = "dist/.built";
const getModifiedTime = (file) => fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const STDERR_ONLY_OPTIONS = { stdio: ["ignore", 2, 2] };

function isInstalled() {
  const { dependencies, devDependencies } = require("../package.json");
  return Object.entries({ ...dependencies, ...devDependencies }).every(([name, version]) => {
    const manifest = `node_modules/${name}/package.json`;
    return fs.existsSync(manifest) && JSON.parse(fs.readFileSync(manifest, "utf8")).version === version;
  });
}

function isBuilt() {
  const sources = require("../tsconfig.json").include.flatMap((directory) =>
    fs.readdirSync(directory, { recursive: true }).map((file) => path.join(directory, file)),
  );
  const builtAt = getModifiedTime(BUILD_STAMP_FILE);
  return ["tsconfig.json", "scripts/build-dashboard.js", ...sources].every((file) => getModifiedTime(file) <= builtAt);
}

// tsc keeps the output of a deleted source file, and the provider registry loads every file in its directory.
function deleteStaleOutputs() {
  if (!fs.existsSync("dist")) return;
  for (const file of fs.readdirSync("dist", { recursive: true })) {
    const source = file.replace(/\.(js|d\.ts)$/, ".ts");
    if (source !== file && !fs.existsSync(source)) fs.rmSync(path.join("dist", file));
  }
}

try {
  if (!process.argv.includes("--installed") && !isInstalled()) {
    console.error("Installing dependencies. SQLite may take a minute or two to compile.");
    execSync("npm ci --include=dev", STDERR_ONLY_OPTIONS);
  }
  if (!isBuilt()) {
    deleteStaleOutputs();
    require("./build-dashboard").buildDashboard();
    execFileSync(process.execPath, [require.resolve("typescript/bin/tsc")], STDERR_ONLY_OPTIONS);
    fs.writeFileSync(BUILD_STAMP_FILE, "");
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
