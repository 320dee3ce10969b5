import { expect, test } from "vitest";
import { startReceiver } from "../domain/alerts/receiver";
import { startPurser } from "../support/purser";

async function startWithMonitor() {
  const monitor = await startReceiver();
  const purser = await startPurser({ bare: true, settings: { heartbeatUrl: monitor.url } });
  await purser.runDueJobs();
  const advanceOneMinute = () => {
    purser.clock.advance({ minutes: 1 });
    return purser.runDueJobs();
  };
  return { monitor, purser, advanceOneMinute };
}

test("the heartbeat is sent at start and then every minute", async () => {
  const { monitor, advanceOneMinute } = await startWithMonitor();

  await advanceOneMinute();

  expect(monitor.requests).toHaveLength(2);
});

test("the heartbeat is suspended while health is degraded", async () => {
  const { monitor, purser, advanceOneMinute } = await startWithMonitor();

  purser.worker.health.reportFailure("example", "Example failure.");
  await advanceOneMinute();
  expect(monitor.requests).toHaveLength(1);

  purser.worker.health.reportRecovery("example");
  await advanceOneMinute();
  expect(monitor.requests).toHaveLength(2);
});

test("three failed heartbeats raise job-failed", async () => {
  const { monitor, purser, advanceOneMinute } = await startWithMonitor();
  monitor.getResponse = () => [404];

  for (let minute = 0; minute < 3; minute++) await advanceOneMinute();

  expect(purser.listAlerts("job-failed")).toMatchObject([
    { text: expect.stringContaining("status 404"), fields: { job: "heartbeat", failureCount: 3 } },
  ]);
});
