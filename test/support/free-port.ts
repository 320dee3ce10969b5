import { randomInt } from "node:crypto";
import { once } from "node:events";
import net from "node:net";

// A port is free for a while before its server starts. So that nothing else takes it, each test process has its own
// range, below the ephemeral ports that listening on port 0 and outgoing connections use.
const PORTS_PER_PROCESS = 5000;
const RANGE_COUNT = 4;
const FIRST_PORT = 11_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % RANGE_COUNT) * PORTS_PER_PROCESS;

let nextOffset = randomInt(PORTS_PER_PROCESS);

export async function findFreePort() {
  for (;;) {
    const port = FIRST_PORT + (nextOffset++ % PORTS_PER_PROCESS);
    const server = net.createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
    } catch (error) {
      if (error.code === "EADDRINUSE") continue;
      throw error;
    }
    await new Promise((resolve) => server.close(resolve));
    return port;
  }
}
