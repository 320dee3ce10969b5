import { expect, test } from "vitest";
import { TaskProcess } from "../../src/lib/task-process";
import { registerCleanup } from "../support/helpers";

function createFixture({ ignoresStopSignals = false } = {}) {
  const taskProcess = new TaskProcess({ ignoresStopSignals });
  registerCleanup(() => taskProcess.stop());
  const runTask = taskProcess.createRunner("src/lib/money");
  return { taskProcess, runTask };
}

test("a PurserError from a task keeps its code and details", async () => {
  const runTask = createFixture().taskProcess.createRunner("src/reporting/summaries/time-range");
  await expect(runTask("parseTimeRange", { from: "soon" }, 0, "UTC")).rejects.toMatchObject({
    code: "invalid_argument",
    details: { field: "from" },
  });
});

test("an unexpected error from a task keeps its stack trace", async () => {
  const { runTask } = createFixture();
  await expect(runTask("toNanos", null)).rejects.toMatchObject({ stack: expect.stringContaining("money.js") });
});

test("stop rejects pending tasks, and a later task starts a new process", async () => {
  const { taskProcess, runTask } = createFixture();
  const pendingResult = runTask("toNanos", 1);
  taskProcess.stop();

  await expect(pendingResult).rejects.toMatchObject({ code: "unavailable" });
  expect(await runTask("toNanos", 2)).toBe(2_000_000_000n);
});

test.each([
  [true, 2_000_000_000n],
  [false, "internal"],
])("SIGTERM is ignored only if ignoresStopSignals is true (%s)", async (ignoresStopSignals, expected) => {
  const { taskProcess, runTask } = createFixture({ ignoresStopSignals });
  await runTask("toNanos", 1);
  taskProcess.child.kill("SIGTERM");

  expect(await runTask("toNanos", 2).catch((error) => error.code)).toBe(expected);
});
