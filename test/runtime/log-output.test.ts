import { spawn } from "node:child_process";
import { once } from "node:events";
import { Writable } from "node:stream";
import { expect, test, vi } from "vitest";
import { createLogOutput } from "../../src/runtime/log-output";
import { registerCleanup, waitUntil } from "../support/helpers";
import { createProcessFixture, PROJECT_ROOT } from "../support/processes";

const [CTRL_S, CTRL_Q] = ["\x13", "\x11"];
// These tests get a terminal from util-linux's `script`.
const testOnLinux = test.runIf(process.platform === "linux");

/** Runs `command` in a pseudo-terminal, and resolves once it has printed `readyText` and Ctrl-S has been typed. */
async function startInPausedTerminal(command, env, readyText) {
  const child = spawn("script", ["-qefc", `exec ${command}`, "/dev/null"], {
    cwd: PROJECT_ROOT,
    env: { PATH: process.env.PATH, ...env },
  });
  const terminal = { child, text: "", closed: once(child, "close") };
  child.stdout.on("data", (chunk) => (terminal.text += chunk));
  // Closing the terminal sends SIGHUP to the command.
  registerCleanup(() => (child.kill("SIGKILL"), terminal.closed));
  await waitUntil(() => terminal.text.includes(readyText));
  await new Promise((resolve) => child.stdin.write(CTRL_S, resolve));
  return terminal;
}

testOnLinux("a worker serves after Ctrl-S in its terminal, and prints its log after Ctrl-Q", async () => {
  const fixture = await createProcessFixture();
  const terminal = await startInPausedTerminal(`${process.execPath} dist/src/main.js`, fixture.env, "Listening on");
  const countReloadLines = () => terminal.text.split("were reloaded").length - 1;

  for (let i = 0; i < 20; i++) expect((await fixture.post("/reload")).status).toBe(202);
  expect(countReloadLines()).toBeLessThan(20);

  terminal.child.stdin.write(CTRL_Q);
  await waitUntil(() => countReloadLines() === 20);
});

testOnLinux("the watchdog kills a blocked process after Ctrl-S in its terminal", async () => {
  const script = `require("./dist/src/runtime/watchdog").startWatchdog(1000); for (;;) console.log("ready");`;
  const terminal = await startInPausedTerminal(`${process.execPath} -e '${script}'`, {}, "ready");
  expect((await terminal.closed)[0]).toBe(128 + 9);
});

test("a paused output buffers at most 1 MiB, and the number of dropped lines is printed when it resumes", async () => {
  const printError = vi.spyOn(console, "error").mockImplementation(() => {});
  registerCleanup(() => printError.mockRestore());
  const stream = new Writable({ write: (_chunk, _encoding, callback) => callback() });
  const output = createLogOutput(stream);

  stream.cork();
  for (let i = 0; i < 1030; i++) output.write("x".repeat(1024));
  expect(stream.writableLength).toBe(2 ** 20);
  stream.uncork();

  await waitUntil(() => printError.mock.calls.length > 0);
  expect(printError).toHaveBeenCalledWith(expect.stringContaining("6 log lines were dropped"));
});
