const fs = require("node:fs");
const path = require("node:path");

const PROGRAM_NAMES = ["chromium", "chromium-browser", "google-chrome"];

/** The browser of the dashboard's tests and benchmark: `CHROMIUM_PATH`, or the first in `PATH`, or undefined. */
function findChromiumFile() {
  const directories = process.env.PATH.split(path.delimiter);
  const candidates = PROGRAM_NAMES.flatMap((name) => directories.map((directory) => path.join(directory, name)));
  return process.env.CHROMIUM_PATH || candidates.find((file) => fs.existsSync(file));
}

module.exports = { findChromiumFile };
