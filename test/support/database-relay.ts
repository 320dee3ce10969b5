// It does not import vitest, so that the simulator and the benchmark can use it.
import { once } from "node:events";
import net from "node:net";

export const LOCK_QUERY = /pg_advisory_xact_lock/;
export const ADMISSION_COMMIT_QUERY = /INSERT INTO "?calls\b.*COMMIT\0$/s;

/** `dropping` is a partition: neither bytes nor closes arrive. TCP retransmits them if `forwarding` follows. */
type RelayMode = "forwarding" | "refusing" | "dropping";

interface Interceptor {
  query: RegExp;
  phase: "request" | "response";
  action(): void;
}

/** A TCP relay on loopback to the database at `databaseUrl`. It delays each response by `responseDelayMs`. */
export async function startDatabaseRelay(databaseUrl: string, { responseDelayMs = 0 } = {}) {
  const url = new URL(databaseUrl);
  const target = { host: url.hostname, port: Number(url.port), noDelay: true };
  const sockets = new Set<net.Socket>();
  const withheldDeliveries: (() => void)[] = [];
  let mode: RelayMode = "forwarding";
  let interceptor: Interceptor | undefined;

  const deliver = (delivery: () => void) => (mode === "dropping" ? withheldDeliveries.push(delivery) : delivery());

  function runInterceptor(phase, queryText) {
    if (interceptor?.phase !== phase || !interceptor.query.test(queryText)) return;
    const { action } = interceptor;
    interceptor = undefined;
    action();
  }

  const server = net.createServer({ noDelay: true }, (client) => {
    if (mode === "refusing") return void client.destroy();
    const upstream = net.connect(target);
    let queryText = "";
    client.on("data", (chunk) => {
      if (interceptor) runInterceptor("request", (queryText += chunk.toString("latin1")));
      deliver(() => upstream.write(chunk));
    });
    upstream.on("data", (chunk) => {
      runInterceptor("response", queryText);
      queryText = "";
      const sendResponse = () => deliver(() => client.write(chunk));
      if (responseDelayMs > 0) setTimeout(sendResponse, responseDelayMs);
      else sendResponse();
    });
    for (const [socket, peer] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on("error", () => socket.destroy());
      socket.on("close", () => (sockets.delete(socket), deliver(() => peer.destroySoon())));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  url.port = String((server.address() as net.AddressInfo).port);

  const relay = {
    env: { PURSER_DATABASE_URL: url.href },
    /** Closes every open connection, and discards the bytes that it has withheld. */
    cutConnections() {
      for (const socket of sockets) socket.destroy();
    },
    setMode(nextMode: RelayMode) {
      mode = nextMode;
      if (mode === "refusing") relay.cutConnections();
      if (mode !== "dropping") for (const delivery of withheldDeliveries.splice(0)) delivery();
    },
    /** Runs `action` once, just before the next query that matches, or its response, would be forwarded. */
    setInterceptor: (nextInterceptor: Interceptor | undefined) => void (interceptor = nextInterceptor),
    close: () => (server.close(), relay.setMode("refusing")),
  };
  return relay;
}
