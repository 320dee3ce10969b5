import { expect, test } from "vitest";
import { createExternalCallWait, startPaidFlows } from "../domain/flows/support";

test("/metrics reports spend, holds, flows, evictions, quota rejections, the outbox and job runs", async () => {
  const { purser, scout, admin, clock } = await startPaidFlows({
    flows: { cache: { maxEntries: 2 }, rateLimits: { maxActivePerController: 3 } },
  });
  await scout.createWaiting(createExternalCallWait());
  await scout.createWaiting(createExternalCallWait({ deadline: clock.now() }));
  await scout.createRunning();
  await Promise.all([scout.tryCreate(), scout.tryCreate()]);
  await scout.spendUsd(0.25);
  await scout.reserveUsd(0.5);
  await purser.runJob("maintenanceSweep");

  await admin.get("/metrics");
  const { headers, body } = await admin.get("/metrics");
  expect(headers["content-type"]).toContain("text/plain; version=0.0.4");
  expect(body.split("\n")).toEqual(
    expect.arrayContaining([
      "# TYPE taskflow_cache_evictions_total counter",
      "taskflow_cache_evictions_total 1",
      'taskflow_quota_rejections_total{code="max_active"} 2',
      'taskflow_quota_rejections_total{code="rate_limit"} 0',
      'taskflow_live_flows{state="external-call"} 2',
      'taskflow_live_flows{state="running"} 1',
      'purser_spend_committed_usd{scope="agent:scout",window="daily"} 0.75',
      'purser_spend_cap_usd{scope="all",window="daily"} 100',
      'purser_spend_held_usd{scope="all"} 0.5',
      "purser_open_holds 1",
      'purser_job_runs_total{job_name="maintenanceSweep",outcome="ok"} 1',
      expect.stringMatching(/^purser_outbox_depth \d+$/),
    ]),
  );
  expect(body).not.toContain('purser_spend_cap_usd{scope="all",window="hourly"}');
});
