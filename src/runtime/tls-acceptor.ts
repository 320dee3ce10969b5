import type { Socket } from "node:net";
import tls from "node:tls";
import type { TlsSettings } from "../config/environment";
import { loadTlsCredentials, type TlsCredentials } from "../config/tls-files";
import { SECOND_MS } from "../lib/clock";
import { ERROR_STATUS } from "../lib/errors";
import { isLoopbackAddress } from "../lib/network-settings";
import { TypedEvent } from "../lib/typed-event";

/** The first byte of a TLS handshake. No HTTP method begins with it. */
const HANDSHAKE_RECORD_TYPE = 0x16;
const HANDSHAKE_TIMEOUT_MS = 60 * SECOND_MS;

const HTTPS_REQUIRED_BODY = JSON.stringify({
  error: "upgrade_required",
  message: "This worker accepts plain HTTP only from its own machine. Use https:// with the same port.",
});
const HTTPS_REQUIRED_RESPONSE = [
  `HTTP/1.1 ${ERROR_STATUS.upgrade_required} Upgrade Required`,
  "content-type: application/json",
  `content-length: ${HTTPS_REQUIRED_BODY.length}`,
  "connection: close",
  "",
  HTTPS_REQUIRED_BODY,
].join("\r\n");

const isFromOwnMachine = ({ remoteAddress, localAddress }: Socket): boolean =>
  isLoopbackAddress(remoteAddress) || (remoteAddress !== undefined && remoteAddress === localAddress);

/** Returns undefined if TLS is not configured. Throws `bad_setting` if a file is invalid. */
export const loadOptionalCredentials = (settings: { tls?: TlsSettings }): TlsCredentials | undefined =>
  settings.tls && loadTlsCredentials(settings.tls);

/**
 * Terminates TLS on accepted sockets. The same port accepts plain HTTP from this machine, which crosses no network, so
 * the CLI and local agents work whatever the certificate's issuer and name are.
 */
export class TlsAcceptor {
  /** Emitted with a socket whose next bytes are HTTP. */
  readonly onReady = new TypedEvent<[socket: Socket]>();

  /** It never listens. It is undefined while TLS is not configured. */
  private server?: tls.Server;

  /** Applies to later connections. Open ones keep their certificate. */
  setCredentials(credentials: TlsCredentials | undefined): void {
    this.server = credentials && this.createServer(credentials);
  }

  accept(socket: Socket): void {
    const { server } = this;
    if (!server) return this.onReady.emit(socket);

    const destroySocket = (): void => void socket.destroy();
    socket
      .on("error", destroySocket)
      .on("timeout", destroySocket)
      .on("end", destroySocket)
      .setTimeout(HANDSHAKE_TIMEOUT_MS);
    socket.once("data", (chunk) => {
      const isTls = chunk[0] === HANDSHAKE_RECORD_TYPE;
      if (!isTls && !isFromOwnMachine(socket)) return void socket.end(HTTPS_REQUIRED_RESPONSE);
      socket.off("timeout", destroySocket).off("end", destroySocket).setTimeout(0).pause().unshift(chunk);
      if (isTls) return void server.emit("connection", socket);
      this.onReady.emit(socket);
      socket.resume();
    });
  }

  private createServer({ cert, key }: TlsCredentials): tls.Server {
    const options = { cert, key, ALPNProtocols: ["http/1.1", "http/1.0"], handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
    return tls.createServer(options, this.onReady.emit).on("tlsClientError", (_error, socket) => socket.destroy());
  }
}
