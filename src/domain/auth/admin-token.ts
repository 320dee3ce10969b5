import { readEnvFile, updateEnvFile } from "../../config/env-file";
import type { Home } from "../../config/home";
import { generateSecret } from "../../lib/secrets";

/** Returns `PURSER_TOKEN` from `.env`. If it is absent, generates one and saves it there. */
export function loadOrCreateAdminToken(home: Home): string {
  const savedToken = readEnvFile(home.envFile).get("PURSER_TOKEN")?.value;
  const token = savedToken ?? generateSecret("purser-admin-");
  if (!savedToken) updateEnvFile(home.envFile, { PURSER_TOKEN: token });
  return token;
}
