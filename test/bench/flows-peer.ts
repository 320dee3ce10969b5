import { once } from "node:events";
import { createRequire } from "node:module";
import net from "node:net";
import path from "node:path";
import readline from "node:readline";
import { createScratchDirectory, installPeer, spawnBackgroundProcess } from "./fixture";

/** BullMQ on a dedicated redis-server, which syncs every write to disk as Purser does. */
export async function startBullMq() {
  const { Queue, Worker } = createRequire(path.join(installPeer("bullmq@5.8.3"), "peer.js"))("bullmq");
  const directory = createScratchDirectory();
  const connection = { host: "127.0.0.1", port: await findFreePort() };
  const settings = {
    bind: connection.host,
    port: connection.port,
    dir: directory,
    save: "",
    appendonly: "yes",
    appendfsync: "always",
  };
  const redis = spawnBackgroundProcess(
    "redis-server",
    Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]),
  );
  await new Promise((resolve, reject) => {
    redis.once("error", reject).once("exit", () => reject(new Error("redis-server exited before it was ready.")));
    readline.createInterface(redis.stdout).on("line", (line) => /Ready to accept/.test(line) && resolve(line));
  });

  const queue = new Queue("bench", { connection });
  const resolversByJobId = new Map<string, (ranAt: number) => void>();
  const worker = new Worker("bench", async () => performance.timeOrigin + performance.now(), {
    connection,
    concurrency: 64,
  });
  worker.on("completed", (job, ranAt) => resolversByJobId.get(job.id)(ranAt));
  await worker.waitUntilReady();

  let jobCount = 0;
  /** Adds a job, and resolves with its execution time once it is recorded as completed. */
  return async function runJob(data, options = {}) {
    const jobId = `job-${jobCount++}`;
    const completed = new Promise<number>((resolve) => resolversByJobId.set(jobId, resolve));
    await queue.add("job", data, { jobId, ...options });
    const ranAt = await completed;
    resolversByJobId.delete(jobId);
    return ranAt;
  };
}

async function findFreePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as net.AddressInfo;
  await once(server.close(), "close");
  return port;
}
