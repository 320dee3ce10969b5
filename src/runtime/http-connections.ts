import { once } from "node:events";
import type { Server } from "node:http";
import type { Socket } from "node:net";
import type { TlsAcceptor } from "./tls-acceptor";

/** Feeds accepted sockets to an HTTP server, and ends them without failing a request. */
export class HttpConnections {
  private readonly sockets = new Set<Socket>();

  constructor(
    private readonly server: Server,
    private readonly tlsAcceptor: TlsAcceptor,
  ) {
    // The server enforces its header and request timeouts only after this event.
    server.emit("listening");
    tlsAcceptor.onReady.subscribe((socket) => server.emit("connection", this.trackSocket(socket)));
  }

  readonly add = (socket: Socket): void => {
    if (this.sockets.size >= this.server.maxConnections) return void socket.destroy();
    this.tlsAcceptor.accept(this.trackSocket(socket));
  };

  /**
   * Resolves once every connection has closed. Closing an idle one would race with its client's next request, so that
   * request is answered with `Connection: close`. Only a connection that stays idle for `idleTimeoutMs` is closed.
   */
  async drain(idleTimeoutMs: number): Promise<void> {
    const { server, sockets } = this;
    server.keepAliveTimeout = idleTimeoutMs;
    server.prependListener("request", (request, response) => {
      request.socket.setTimeout(0);
      response.shouldKeepAlive = false;
    });
    // A socket has a timeout only between two requests.
    for (const socket of sockets) if (socket.timeout || socket.bytesRead === 0) socket.setTimeout(idleTimeoutMs);
    // `once` rejects on an error event, which also closes the socket.
    await Promise.allSettled([...sockets].map((socket) => once(socket, "close")));
  }

  destroyAll(): void {
    for (const socket of this.sockets) socket.destroy();
    // Stops the timer that enforces the timeouts.
    this.server.close();
  }

  /** A TLS connection is tracked as two sockets, so that it is also covered during its handshake. */
  private trackSocket(socket: Socket): Socket {
    if (!this.sockets.has(socket)) this.sockets.add(socket.on("close", () => this.sockets.delete(socket)));
    return socket;
  }
}
