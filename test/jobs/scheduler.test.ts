import v8 from "node:v8";
import vm from "node:vm";
import { expect, test } from "vitest";
import { Scheduler } from "../../jobs/scheduler";
import { subscribeToCronTicks } from "../../jobs/ticks";
import { createFakeClock, subscribeToNoTicks } from "../support/clock";
import { registerCleanup, waitUntil } from "../support/helpers";
import { startPurser } from "../support/purser";

/** Starts a worker, and replaces its scheduler with one whose only job calls `run`. */
async function startWithJob(defaultSchedule, run, options = {}) {
  const purser = await startPurser(options);
  await purser.worker.scheduler.stop();
  await purser.worker.store.write((transaction) => {
    for (const row of transaction.tables.jobRuns.listLoaded()) transaction.delete("jobRuns", row);
  });
  const startScheduler = () => {
    const scheduler = new Scheduler({ ...purser.worker, subscribeToTicks: subscribeToNoTicks }, () => [
      { name: "digest", defaultSchedule, run },
    ]);
    scheduler.start();
    registerCleanup(() => scheduler.stop());
    return scheduler;
  };
  return { purser, clock: purser.clock, scheduler: startScheduler(), startScheduler };
}

const BERLIN_SETTINGS = { timezone: "Europe/Berlin" };

test("reserveExpiry runs every minute through the repeated hour at the end of daylight saving time", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-10-26T23:50:00Z"), settings: BERLIN_SETTINGS });
  await purser.runDueJobs();
  let runCount = 0;
  purser.worker.scheduler.onRun.subscribe((name) => (runCount += Number(name === "reserveExpiry")));

  for (let minute = 1; minute <= 150; minute++) {
    purser.clock.advance({ minutes: 1 });
    await purser.runDueJobs();
    expect(runCount).toBe(minute);
  }
});

test.each([
  ["0 9 * * *", "2024-10-26T22:00:00Z"],
  ["30 2 * * *", "2024-10-26T22:00:00Z"],
  ["30 2 * * *", "2024-03-30T23:00:00Z"],
])(
  "the schedule %s runs once on the day of a daylight saving transition, starting at %s",
  async (schedule, midnight) => {
    let runCount = 0;
    const { clock, scheduler } = await startWithJob(schedule, async () => void runCount++, {
      clock: createFakeClock(midnight),
      settings: BERLIN_SETTINGS,
    });
    for (let step = 0; step < 23 * 6; step++) {
      clock.advance({ minutes: 10 });
      await scheduler.runDueJobs();
    }
    expect(runCount).toBe(1);
  },
);

test("runs missed during downtime cause exactly one catch-up run", async () => {
  let runCount = 0;
  const { clock, scheduler, startScheduler, purser } = await startWithJob("0 12 * * *", async () => void runCount++);
  await purser.worker.store.write(() => {});
  await scheduler.stop();

  clock.advance({ days: 3 });
  const restarted = startScheduler();
  await restarted.runDueJobs();
  await restarted.stop();
  await startScheduler().runDueJobs();

  expect(runCount).toBe(1);
});

test("due times are recalculated when the clock is set back", async () => {
  let runCount = 0;
  const { clock, scheduler } = await startWithJob("* * * * *", async () => void runCount++);
  clock.set("2024-06-01T09:00:00Z");
  await scheduler.runDueJobs();
  clock.advance({ minutes: 1 });
  await scheduler.runDueJobs();
  expect(runCount).toBe(1);
});

test("a job does not start while its previous run is active", async () => {
  const resolvers = [];
  const { clock, scheduler } = await startWithJob("* * * * *", () => new Promise((resolve) => resolvers.push(resolve)));
  for (let minute = 0; minute < 3; minute++) {
    clock.advance({ minutes: 1 });
    void scheduler.runDueJobs();
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  expect(resolvers).toHaveLength(1);
  const stopped = scheduler.stop();
  resolvers[0]();
  await stopped;
});

test("repeated failures of a job raise one job-failed alert, and its next success raises job-recovered", async () => {
  let isFailing = true;
  const { clock, scheduler, purser } = await startWithJob("0 10 * * *", async () => {
    if (isFailing) throw new Error("feed is down");
  });
  for (let step = 0; step < 10; step++) {
    clock.advance({ minutes: 30 });
    await scheduler.runDueJobs();
  }
  expect(purser.listAlerts("job-failed").map(({ text }) => text)).toEqual([
    expect.stringContaining('3 times in a row: "feed is down"'),
  ]);

  isFailing = false;
  clock.advance({ days: 1 });
  await scheduler.runDueJobs();
  expect(purser.listAlerts("job-recovered")).toHaveLength(1);
  expect(scheduler.listRuns()).toMatchObject([{ lastError: null, lastRunAt: clock.now() }]);
});

test("node-cron's tick runs a job that has become due", async () => {
  const purser = await startPurser({ bare: true, subscribeToTicks: subscribeToCronTicks });
  const getLastRunAt = () => purser.worker.scheduler.listRuns().find(({ name }) => name === "digest").lastRunAt;
  await purser.runDueJobs();

  purser.clock.advance({ days: 1 });

  expect(await waitUntil(getLastRunAt)).toBe(purser.clock.now());
});

test("the scheduler of a stopped worker can be garbage-collected", async () => {
  v8.setFlagsFromString("--expose-gc");
  const collectGarbage = vm.runInNewContext("gc");
  const purser = await startPurser({ bare: true, subscribeToTicks: subscribeToCronTicks });
  const oldScheduler = new WeakRef(purser.worker.scheduler);

  await purser.restart();

  await waitUntil(() => (collectGarbage(), oldScheduler.deref() === undefined));
  expect(oldScheduler.deref()).toBeUndefined();
});
