const fs = require("node:fs");
const path = require("node:path");

// Debian keeps the server's programs out of PATH, in one directory for each major version.
const DEBIAN_ROOT = "/usr/lib/postgresql";

/** The directory of `initdb` and `postgres`, or undefined if PostgreSQL is not installed. */
function findPostgresDirectory() {
  const debianVersions = fs.existsSync(DEBIAN_ROOT) ? fs.readdirSync(DEBIAN_ROOT).sort((a, b) => b - a) : [];
  return [
    ...process.env.PATH.split(path.delimiter),
    ...debianVersions.map((version) => path.join(DEBIAN_ROOT, version, "bin")),
  ].find((directory) => ["initdb", "postgres"].every((program) => fs.existsSync(path.join(directory, program))));
}

module.exports = { findPostgresDirectory };
