export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_PORT = "4042";

/** The URL that a local client uses for a worker that listens on `host` and `port`. A wildcard host becomes loopback. */
export function buildLocalUrl(host: string, port: number): string {
  const clientHost = { "0.0.0.0": "127.0.0.1", "::": "::1" }[host] ?? host;
  return `http://${clientHost.includes(":") ? `[${clientHost}]` : clientHost}:${port}`;
}
