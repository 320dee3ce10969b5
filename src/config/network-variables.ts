import path from "node:path";
import { getErrorMessage, PurserError } from "../lib/errors";
import type { NetworkSettings } from "../lib/network-settings";
import type { EnvEntry } from "./env-file";
import { expandTilde, type Home, readTextFile } from "./home";

/** The variables without the `PURSER_` prefix that are read from `.env`. */
const NETWORK_VARIABLE_NAMES = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS"];

interface Variable {
  value: string;
  /** The variable's name, after its file and line if it has them. */
  label: string;
}

const createVariableError = ({ label }: Variable, problem: string): PurserError =>
  new PurserError("bad_setting", `${label} ${problem}.`);

/** The error omits the value, which may contain a password. */
function parseProxyUrl(variable: Variable): string {
  const url = variable.value.includes("://") ? variable.value : `http://${variable.value}`;
  if (/^https?:/i.test(url) && URL.canParse(url)) return url;
  throw createVariableError(variable, "must be an HTTP or HTTPS proxy, such as http://proxy.example.com:3128");
}

function readCertificates(variable: Variable, home: Home): string {
  const file = path.resolve(home.directory, expandTilde(variable.value));
  let text: string;
  try {
    text = readTextFile(file);
  } catch (error) {
    throw createVariableError(variable, `must name a PEM file. ${getErrorMessage(error)}`);
  }
  if (text.includes("-----BEGIN CERTIFICATE-----")) return text;
  throw createVariableError(variable, `must name a PEM file, but ${file} is missing or contains no certificate`);
}

/** `env` takes precedence over `fileEntries`, and a lower-case name over an upper-case one, as in curl. */
export function loadNetworkSettings(
  env: NodeJS.ProcessEnv,
  home: Home,
  fileEntries: ReadonlyMap<string, EnvEntry>,
): NetworkSettings {
  const findInFile = (name: string): Variable | undefined => {
    const entry = fileEntries.get(name);
    return entry && { value: entry.value, label: `${home.envFile} line ${entry.line}: ${name}` };
  };
  const findVariable = (name: string): Variable | undefined => {
    const label = [name.toLowerCase(), name].find((candidate) => env[candidate]?.trim());
    return label === undefined ? findInFile(name) : { value: env[label]!.trim(), label };
  };
  const [httpProxy, httpsProxy] = [findVariable("HTTP_PROXY"), findVariable("HTTPS_PROXY")];
  // Node itself reads this variable from the environment, but only when it starts.
  const certificateFile = env.NODE_EXTRA_CA_CERTS ? undefined : findInFile("NODE_EXTRA_CA_CERTS");
  return {
    httpProxyUrl: httpProxy && parseProxyUrl(httpProxy),
    httpsProxyUrl: httpsProxy && parseProxyUrl(httpsProxy),
    noProxy: findVariable("NO_PROXY")?.value,
    extraCaCertificates: certificateFile && readCertificates(certificateFile, home),
  };
}

/** One message for each line of `.env` that has no effect. */
export function listEnvFileWarnings(
  env: NodeJS.ProcessEnv,
  home: Home,
  fileEntries: ReadonlyMap<string, EnvEntry>,
): string[] {
  return [...fileEntries].flatMap(([name, { value, line }]) => {
    const prefix = `${home.envFile} line ${line}: ${name} is ignored`;
    if (name.startsWith("PURSER_") || env[name] === value) return [];
    if (NETWORK_VARIABLE_NAMES.includes(name)) {
      const override = env[name.toLowerCase()]?.trim() || env[name]?.trim();
      return override && override !== value ? [`${prefix}, because the environment also sets it.`] : [];
    }
    return [`${prefix}. Only PURSER_ variables and ${NETWORK_VARIABLE_NAMES.join(", ")} are read from this file.`];
  });
}
