import type { Server } from "node:http";
import type { Socket } from "node:net";

interface ConnectionState {
  requestCount: number;
  /** Orders the connections by when they last became idle. */
  idleSerial: number;
}

/**
 * Limits `server` to `maxConnections`. At the limit, a new connection replaces the one that has been idle longest, so
 * a client that leaks connections cannot lock out the others.
 */
export function limitConnections(server: Server, maxConnections: number): void {
  const statesBySocket = new Map<Socket, ConnectionState>();
  let lastSerial = 0;

  function findOldestIdleSocket(): Socket {
    let oldest: { socket?: Socket; serial: number } = { serial: Infinity };
    statesBySocket.forEach(({ requestCount, idleSerial: serial }, socket) => {
      if (requestCount === 0 && serial < oldest.serial) oldest = { socket, serial };
    });
    return oldest.socket!;
  }

  server.on("connection", (socket: Socket) => {
    statesBySocket.set(socket, { requestCount: 0, idleSerial: ++lastSerial });
    socket.once("close", () => statesBySocket.delete(socket));
    if (statesBySocket.size > maxConnections) statesBySocket.delete(findOldestIdleSocket().destroy());
  });
  server.on("request", ({ socket }, response) => {
    const state = statesBySocket.get(socket);
    if (!state) return;
    state.requestCount++;
    response.on("close", () => {
      state.requestCount--;
      state.idleSerial = ++lastSerial;
    });
  });
}
