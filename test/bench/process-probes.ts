import fs from "node:fs";

/** The CPU time of one thread of process `pid`, by default its main thread. Unlike `stat`, `schedstat` is in nanoseconds. */
export const readThreadCpuMs = (pid: number, threadId: number | string = pid) =>
  Number(fs.readFileSync(`/proc/${pid}/task/${threadId}/schedstat`, "utf8").split(" ")[0]) / 1e6;

/** The CPU time of all running threads of process `pid`. */
export const readProcessCpuMs = (pid: number) =>
  fs.readdirSync(`/proc/${pid}/task`).reduce((sumMs, threadId) => sumMs + readThreadCpuMs(pid, threadId), 0);
