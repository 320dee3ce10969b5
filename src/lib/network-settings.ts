import net from "node:net";

/** How outbound connections are made. It is plain data, so that a child process can receive it. */
export interface NetworkSettings {
  httpProxyUrl?: string;
  httpsProxyUrl?: string;
  /** The value of `NO_PROXY`. */
  noProxy?: string;
  /** PEM certificates to trust in addition to Node's. */
  extraCaCertificates?: string;
}

const LOOPBACK_HOSTS = "localhost, 127.0.0.0/8, ::1, 0.0.0.0, ::";

// Process-wide, like the variables that it comes from, so that no caller can omit the proxy.
let currentSettings: NetworkSettings = {};

export const getNetworkSettings = (): NetworkSettings => currentSettings;

/** Applies to every connection that this process and its task processes open afterwards. */
export function setNetworkSettings(settings: NetworkSettings): void {
  currentSettings = settings;
}

export const stripBrackets = (host: string): string => host.replace(/^\[(.*)\]$/, "$1");

const getAddressFamily = (address: string): net.IPVersion => (net.isIPv6(address) ? "ipv6" : "ipv4");

function isInSubnet(address: string, network: string, prefixText: string | undefined): boolean {
  const maxPrefixLength = net.isIPv6(network) ? 128 : 32;
  const prefixLength = prefixText === undefined ? maxPrefixLength : Number(prefixText);
  if (!net.isIP(address) || prefixLength > maxPrefixLength) return false;
  const subnet = new net.BlockList();
  subnet.addSubnet(network, prefixLength, getAddressFamily(network));
  return subnet.check(address, getAddressFamily(address));
}

/** `entry` is `*`, a domain (which includes its subdomains), an address or a CIDR range, with an optional port. */
function matchesHostEntry(entry: string, host: string, port: number): boolean {
  const [, pattern = entry, entryPort] = /^([^:]+|\[.+\]):(\d+)$/.exec(entry) ?? [];
  if (entryPort !== undefined && Number(entryPort) !== port) return false;
  const [, name = "", prefixText] = /^(.*?)(?:\/(\d+))?$/.exec(stripBrackets(pattern))!;
  if (net.isIP(name)) return isInSubnet(host, name, prefixText);
  return name === "*" || `.${host}`.endsWith(`.${name.replace(/^\*?\./, "")}`);
}

function matchesHostList(hostList: string, host: string, port: number): boolean {
  const normalizedHost = stripBrackets(host).toLowerCase().replace(/\.$/, "");
  return (hostList.toLowerCase().match(/[^\s,;]+/g) ?? []).some((entry) =>
    matchesHostEntry(entry, normalizedHost, port),
  );
}

export const isLoopbackHost = (host: string): boolean => matchesHostList(LOOPBACK_HOSTS, host, 0);

/** Returns undefined for a direct connection. */
export function findProxyUrl(
  { httpProxyUrl, httpsProxyUrl, noProxy = "" }: NetworkSettings,
  { protocol, hostname, port }: { protocol: string; hostname: string; port: number },
): string | undefined {
  const proxyUrl = protocol === "https:" ? httpsProxyUrl : httpProxyUrl;
  if (proxyUrl === undefined || isLoopbackHost(hostname) || matchesHostList(noProxy, hostname, port)) return undefined;
  return proxyUrl;
}

/** `address` is a socket's, so it can be an IPv4-mapped IPv6 address. It is undefined once the socket has closed. */
export const isLoopbackAddress = (address = ""): boolean => /^(::1$|(::ffff:)?127\.)/.test(address);
