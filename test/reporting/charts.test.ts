import { expect, test } from "vitest";
import { renderChartSvg } from "../../src/reporting/charts/chart-svg";
import { getPeriodRange } from "../../src/reporting/summaries/time-range";
import { createFakeClock } from "../support/clock";
import { startPurser } from "../support/purser";
import { insertCalls, withCost } from "./support";

test("a chart is cumulative under a daily cap, and per hour under an hourly cap", async () => {
  const purser = await startPurser({ clock: createFakeClock("2024-07-01T02:30:00Z"), dailyCapUsd: 4 });
  await insertCalls(purser.worker, [
    { at: "2024-07-01T00:10:00Z", agent: "a<b", ...withCost(1) },
    { at: "2024-07-01T02:10:00Z", agent: "a<b", ...withCost(2) },
  ]);
  const today = {
    ...getPeriodRange("today", purser.clock.now(), "UTC"),
    timeZone: "UTC",
    grain: "hour",
    window: "daily",
  };
  const buildChart = () => purser.worker.charts.buildChart({ ...today, by: "agent", title: "Today" });

  const cumulativeChart = await buildChart();
  expect(cumulativeChart).toMatchObject({
    cap: { usd: 4 },
    series: [{ name: "a<b", totalText: "$3.00", valuesUsd: [1, 1, 3] }],
  });
  expect(cumulativeChart.labels).toHaveLength(24);
  expect(renderChartSvg(cumulativeChart)).toMatch(/>daily cap \$4\.00<.*>a&#60;b</);

  await purser.apply({ action: "caps-adjust", scope: "all", hourlyCapUsd: 100 });
  const hourlyChart = await buildChart();
  expect(hourlyChart.series[0].valuesUsd).toEqual([1, 0, 2]);
  expect(renderChartSvg(hourlyChart)).toContain("hourly cap $100.00, far above");
});

test("the legend keeps the suffix of a truncated name", () => {
  const series = ["20250929", "20250514"].map((date) => ({
    name: `anthropic/claude-sonnet-4.5-${date}`,
    totalText: "$1,000.00",
    valuesUsd: [1000],
    isOthers: false,
  }));
  expect(renderChartSvg({ title: "", subtitle: "", labels: ["1"], series })).toMatch(
    /…[^<]*20250929<.*…[^<]*20250514</,
  );
});
