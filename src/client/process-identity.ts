import fs from "node:fs";
import os from "node:os";

export interface ProcessIdentity {
  pid: number;
  /** Equal for two processes only if they can see each other's `pid`. */
  pidSpace: string;
}

let ownPidSpace: string | undefined;

/** Machines and containers can share a host name, so it includes the boot, and on Linux the PID namespace. */
function readPidSpace(): string {
  const [bootIdFile, namespaceLink] = ["/proc/sys/kernel/random/boot_id", "/proc/self/ns/pid"];
  if (fs.existsSync(bootIdFile) && fs.existsSync(namespaceLink))
    return `${fs.readFileSync(bootIdFile, "utf8").trim()} ${fs.readlinkSync(namespaceLink)}`;
  return `${os.hostname().slice(0, 200)} ${Math.round((Date.now() / 1000 - os.uptime()) / 60)}`;
}

export const getProcessIdentity = (): ProcessIdentity => ({
  pid: process.pid,
  pidSpace: (ownPidSpace ??= readPidSpace()),
});

/** False if the process is alive, or if it cannot be seen from this one. */
export function hasProcessExited({ pid, pidSpace }: ProcessIdentity): boolean {
  if (pidSpace !== getProcessIdentity().pidSpace) return false;
  try {
    // Signal 0 only checks that the process exists.
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
