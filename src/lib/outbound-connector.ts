import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import querystring from "node:querystring";
import tls from "node:tls";
import { promisify } from "node:util";
import { buildConnector } from "undici";
import { SECOND_MS } from "./clock";
import { findProxyUrl, getNetworkSettings, stripBrackets } from "./network-settings";

type ConnectOptions = buildConnector.Options;
type OpenSocket = (options: ConnectOptions) => Promise<net.Socket>;

/** Begins the `code` of an error in opening a tunnel, such as `PROXY_ECONNREFUSED` or `PROXY_STATUS_407`. */
export const PROXY_ERROR_PREFIX = "PROXY_";

const TUNNEL_TIMEOUT_MS = 10 * SECOND_MS;

const getPort = ({ protocol, port }: ConnectOptions): number => Number(port) || (protocol === "https:" ? 443 : 80);

function createProxyError(reason: string): Error {
  const code = PROXY_ERROR_PREFIX + reason;
  return Object.assign(new Error(`the outbound proxy opened no tunnel: ${code}`), { code });
}

/** The Basic credentials in `url`, as the value of an authorization header. */
export function buildBasicAuthorization({ username, password }: URL): string | undefined {
  if (!username) return undefined;
  return `Basic ${Buffer.from(querystring.unescape(`${username}:${password}`)).toString("base64")}`;
}

/** Sends CONNECT on `socket`, and resolves with the proxy's status. */
async function requestTunnel(socket: net.Socket, proxyUrl: URL, target: ConnectOptions): Promise<number> {
  const authority = `${net.isIPv6(target.hostname) ? `[${target.hostname}]` : target.hostname}:${getPort(target)}`;
  const authorization = buildBasicAuthorization(proxyUrl);
  const request = http.request({
    method: "CONNECT",
    path: authority,
    headers: {
      host: authority,
      connection: "keep-alive",
      ...(authorization && { "proxy-authorization": authorization }),
    },
    createConnection: () => socket,
  });
  const timer = setTimeout(
    () => request.destroy(Object.assign(new Error("CONNECT timed out"), { code: "ETIMEDOUT" })),
    TUNNEL_TIMEOUT_MS,
  );
  const [response] = await once(request.end(), "connect").finally(() => clearTimeout(timer));
  return (response as http.IncomingMessage).statusCode!;
}

async function openTunnel(openSocket: OpenSocket, proxyUrl: URL, target: ConnectOptions): Promise<net.Socket> {
  const throwProxyError = (error: NodeJS.ErrnoException): never => {
    throw error.code === undefined ? error : createProxyError(error.code);
  };
  const { protocol, host, hostname, port } = proxyUrl;
  const socket = await openSocket({ protocol, host, hostname: stripBrackets(hostname), port }).catch(throwProxyError);
  const status = await requestTunnel(socket, proxyUrl, target).catch(throwProxyError);
  if (status >= 200 && status < 300) return socket;
  socket.destroy();
  throw createProxyError(`STATUS_${status}`);
}

let directConnector: { extraCaCertificates: string | undefined; openSocket: OpenSocket } | undefined;

/** Cached, because it holds the TLS sessions and the parsed root certificates. */
function getDirectConnector(extraCaCertificates: string | undefined): OpenSocket {
  if (!directConnector || directConnector.extraCaCertificates !== extraCaCertificates) {
    const tlsOptions = extraCaCertificates
      ? { secureContext: tls.createSecureContext({ ca: [...tls.rootCertificates, extraCaCertificates] }) }
      : {};
    directConnector = { extraCaCertificates, openSocket: promisify(buildConnector(tlsOptions)) as OpenSocket };
  }
  return directConnector.openSocket;
}

async function openOutboundSocket(target: ConnectOptions): Promise<net.Socket> {
  const settings = getNetworkSettings();
  const openSocket = getDirectConnector(settings.extraCaCertificates);
  const proxyUrl = findProxyUrl(settings, { ...target, port: getPort(target) });
  if (proxyUrl === undefined) return openSocket(target);
  const tunnel = await openTunnel(openSocket, new URL(proxyUrl), target);
  return target.protocol === "https:" ? openSocket({ ...target, httpSocket: tunnel }) : tunnel;
}

/** The `connect` option of every undici dispatcher. It follows the current `NetworkSettings`. */
export const connectOutbound: buildConnector.connector = (target, callback) =>
  void openOutboundSocket(target).then(
    (socket) => callback(null, socket),
    (error: Error) => callback(error, null),
  );

/** An agent for the origin of `url`, for clients that are built on node:http. It connects with `connectOutbound`. */
export function createOutboundAgent(url: string): http.Agent {
  const { protocol, host, hostname, port } = new URL(url);
  return Object.assign(new (protocol === "https:" ? https : http).Agent({ keepAlive: true }), {
    createConnection: (_options: unknown, callback: buildConnector.Callback) =>
      connectOutbound({ protocol, host, hostname: stripBrackets(hostname), port }, callback),
  });
}
