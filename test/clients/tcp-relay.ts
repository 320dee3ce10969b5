import { once } from "node:events";
import net from "node:net";
import { registerCleanup } from "../support/helpers";

/** Relays loopback connections to `targetPort`, and records `performance.now()` at the first one. */
export async function startTcpRelay(targetPort) {
  const server = net.createServer((socket) => {
    relay.firstConnectionMs ??= performance.now();
    const targetSocket = net.connect(targetPort, "127.0.0.1");
    socket.pipe(targetSocket).pipe(socket);
    socket.on("error", () => targetSocket.destroy());
    targetSocket.on("error", () => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => server.close());
  const relay = { port: (server.address() as net.AddressInfo).port, firstConnectionMs: undefined };
  return relay;
}
