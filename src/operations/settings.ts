import { readEnvFile } from "../config/env-file";
import { loadEnvironment } from "../config/environment";
import { listEnvFileWarnings, loadNetworkSettings } from "../config/network-variables";
import type { Settings } from "../config/settings";
import { readSettingsFile } from "../config/settings-file";
import { PROVIDER_CATALOG } from "../providers/registry";

/** Reads the environment, `.env` and `purser.yaml`. Throws `bad_setting`, naming the setting and its line. */
export function loadSettings(env: NodeJS.ProcessEnv): Settings {
  const environment = loadEnvironment(env);
  const { home } = environment;
  const fileEntries = readEnvFile(home.envFile);
  return {
    ...environment,
    ...readSettingsFile(home.settingsFile, PROVIDER_CATALOG),
    network: loadNetworkSettings(env, home, fileEntries),
    warnings: listEnvFileWarnings(env, home, fileEntries),
  };
}
