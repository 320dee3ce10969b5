// The domains that mDNS, DHCP and home routers append to a host name, and that change with the network.
const LOCAL_DOMAIN_PATTERN = /\.(local|localdomain|lan|home|home\.arpa|fritz\.box)$/;

/** Returns `hostName` in lower case, without a trailing dot or a local network's domain. */
export function normalizeHostName(hostName: string): string {
  return hostName.toLowerCase().replace(/\.$/, "").replace(LOCAL_DOMAIN_PATTERN, "");
}

/**
 * Whether two machine ids name one machine. `laptop.local` matches `laptop` in any domain, but `web.us.example.com`
 * does not match `web.eu.example.com`.
 */
export function isSameMachine(storedId: string | null, currentId: string): boolean {
  if (storedId === currentId) return true;
  if (storedId === null) return false;
  const [stored, current] = [normalizeHostName(storedId), normalizeHostName(currentId)];
  return stored === current || stored === current.split(".")[0] || current === stored.split(".")[0];
}
