import fs from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { BUILT_IN_DOORS } from "../../src/providers/registry";

// Nothing listens on port 1, so a door without a fake `baseUrl` cannot reach a real provider.
const UNREACHABLE_DOORS = Object.fromEntries(
  [...BUILT_IN_DOORS.keys()].map((door) => [door, { baseUrl: "http://127.0.0.1:1" }]),
);

export function writeSettings(home, settings: Record<string, object | string | null> = {}) {
  fs.writeFileSync(
    path.join(home, "purser.yaml"),
    stringify({ timezone: "UTC", ...settings, doors: { ...UNREACHABLE_DOORS, ...(settings.doors as object) } }),
  );
}
