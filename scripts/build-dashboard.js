// Bundles src/dashboard into dist/dashboard: index.html, and assets whose names contain a hash of their content.
const fs = require("node:fs");
const path = require("node:path");
const esbuild = require("esbuild");

const SOURCE_DIRECTORY = "src/dashboard";
const OUTPUT_DIRECTORY = "dist/dashboard";
const BUNDLED_PACKAGES = ["preact", "uplot"];

function buildDashboard() {
  fs.rmSync(OUTPUT_DIRECTORY, { recursive: true, force: true });
  const { metafile } = esbuild.buildSync({
    absWorkingDir: process.cwd(),
    entryPoints: ["main.tsx", "styles/styles.css", "favicon.svg"].map((file) => `${SOURCE_DIRECTORY}/${file}`),
    entryNames: "assets/[name]-[hash]",
    outdir: OUTPUT_DIRECTORY,
    loader: { ".svg": "copy" },
    tsconfig: `${SOURCE_DIRECTORY}/tsconfig.json`,
    target: ["chrome111", "firefox115", "safari16.4"],
    format: "esm",
    bundle: true,
    minify: true,
    metafile: true,
  });

  // index.html refers to each asset by its name without the hash.
  let html = fs.readFileSync(`${SOURCE_DIRECTORY}/index.html`, "utf8");
  for (const name of Object.keys(metafile.outputs).map((file) => path.basename(file)))
    html = html.replace(`"${name.replace(/-\w+\./, ".")}"`, `"assets/${name}"`);
  fs.writeFileSync(`${OUTPUT_DIRECTORY}/index.html`, html);

  const licenses = BUNDLED_PACKAGES.map((name) => `${name}\n\n${fs.readFileSync(`node_modules/${name}/LICENSE`)}`);
  fs.writeFileSync(`${OUTPUT_DIRECTORY}/licenses.txt`, licenses.join("\n\n"));
}

module.exports = { buildDashboard };
