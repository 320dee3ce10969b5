// Preloaded into a worker. On SIGUSR2 it prints the most CPU time that the main thread has used between two timer
// ticks since the last signal. Unlike real time, that excludes the time for which other processes had the core.
const fs = require("node:fs");
const { isMainThread } = require("node:worker_threads");

if (isMainThread) {
  const file = fs.openSync("/proc/thread-self/schedstat", "r");
  const buffer = Buffer.alloc(64);
  const readCpuMs = () => parseInt(buffer.toString("latin1", 0, fs.readSync(file, buffer, 0, buffer.length, 0))) / 1e6;
  let [longestMs, lastCpuMs] = [0, readCpuMs()];
  const recordTick = () => {
    const cpuMs = readCpuMs();
    longestMs = Math.max(longestMs, cpuMs - lastCpuMs);
    lastCpuMs = cpuMs;
  };
  setInterval(recordTick, 1).unref();
  process.on("SIGUSR2", () => {
    recordTick();
    process.stdout.write(`STALL ${longestMs}\n`);
    longestMs = 0;
  });
}
