import { request } from "undici";
import { expect, test } from "vitest";
import { runCli } from "../support/processes";
import { startPurser } from "../support/purser";
import { withCost, fetchSummary, insertCalls } from "./support";

const at = "2024-07-01T08:00:00Z";
const splitLines = (csv) => csv.trimEnd().split("\n");

test("CSV escapes formulas, commas and quotes in names", async () => {
  const purser = await startPurser({ bare: true });
  const names = ["=1+1", "+x", "-x", "@SUM(A1)", 'a,"b"', "<b>"];
  await insertCalls(
    purser.worker,
    names.map((model, index) => ({ at, model, ...withCost(10 - index) })),
  );
  const cells = ["'=1+1", "'+x", "'-x", "'@SUM(A1)", '"a,""b"""', "<b>"];

  const groups = await purser.get("/routing-spend/export.csv?by=model");
  expect(groups.headers["content-type"]).toBe("text/csv; charset=utf-8");
  expect(splitLines(groups.body)).toEqual([
    "period,model,calls,cost_usd,estimated_usd,cache_saving_usd,input_tokens,cached_input_tokens,output_tokens,cache_write_tokens,unitemized_calls",
    ...cells.map((cell, index) => `total,${cell},1,${10 - index}.000000000,0.000000000,0.000000000,7,0,0,0,0`),
  ]);
  const calls = splitLines((await purser.get("/routing-spend/export.csv")).body).slice(1);
  expect(calls).toEqual(cells.map((cell) => expect.stringContaining(`,admin,openai,${cell},openai,,settled,`)));
});

test("a multi-page export lists each call once, at its latest cost", async () => {
  const purser = await startPurser({ bare: true, settings: { timezone: "Asia/Kolkata" } });
  const calls = Array.from({ length: 4500 }, (_, index) => ({
    at: Date.parse(at) + index * 60_000,
    flow: `f${index}`,
    bookings: [{ nanos: 999, estimated: true }, { nanos: index }],
  }));
  await insertCalls(purser.worker, calls.slice(0, 3000));
  await purser.worker.rollups.processBacklog();
  await insertCalls(purser.worker, calls.slice(3000));
  const getColumn = (csv, index) => splitLines(csv).map((line) => line.split(",")[index]);
  const amounts = calls.map((_, index) => (index / 1e9).toFixed(9));

  const { body } = await purser.get("/routing-spend/export.csv");
  expect(splitLines(body)[1]).toMatch(
    /^2024-07-01T13:30:00.000\+05:30,purser_1_\w+,admin,openai,m,openai,f0,corrected,/,
  );
  expect(getColumn(body, 8)).toEqual(["cost_usd", ...amounts]);
  const rangeExport = await purser.get(`/routing-spend/export.csv?from=${calls[10].at}&to=${calls[4000].at}`);
  expect(getColumn(rangeExport.body, 8).slice(1)).toEqual(amounts.slice(10, 4000));
  expect(getColumn((await purser.get("/routing-spend/export.csv?by=flow")).body, 3).slice(1)).toEqual(
    amounts.reverse(),
  );

  await insertCalls(purser.worker, [{ at, flow: "f1", ...withCost(1) }]);
  expect(getColumn((await purser.get("/routing-spend/export.csv?flow=f1")).body, 8).slice(1)).toEqual([
    "0.000000001",
    "1.000000000",
  ]);

  const headers = { authorization: `Bearer ${purser.token}` };
  const abortedResponse = await request(`${purser.worker.url}/routing-spend/export.csv`, { headers });
  abortedResponse.body.on("error", () => {}).destroy();
  expect((await fetchSummary(purser)).calls).toBe(4501);
});

test("a crash of the task process fails the export, but not admissions or later reports", async () => {
  const purser = await startPurser();
  await purser.spendUsd(1);
  const { summaries } = purser.worker;
  const pages = summaries.streamCsv({});
  await pages.next();
  summaries.dependencies.taskProcess.child.kill("SIGKILL");

  await expect(pages.next()).rejects.toThrow(/The background task process|interrupted/);
  await purser.spendUsd(2);
  expect((await fetchSummary(purser)).totalUsd).toBe(3);
});

test("purser spend prints a table, JSON or CSV", async () => {
  const reports = { discounts: [{ door: "openai", percent: 10 }] };
  const purser = await startPurser({ bare: true, settings: { timezone: "Europe/Berlin", reports } });
  await insertCalls(purser.worker, [
    { at: "2024-06-30T23:00:00Z", agent: "scout", ...withCost(3) },
    { at, agent: "writer", model: "big", ...withCost(1.5, true) },
    { at: "2024-06-01T00:00:00Z", ...withCost(7) },
  ]);
  const [table, json, csv, invalid] = await Promise.all(
    [[], ["--from", "2024-07-01", "--to", "2024-07-31", "--utc", "--json"], ["--csv"], ["soon"]].map((args) =>
      runCli(purser, ["spend", ...args]),
    ),
  );

  expect(table.stdout).toContain("2024-07-01 to 2024-07-31 (Europe/Berlin): $4.50 in 2 calls");
  expect(table.stdout).toMatch(/^scout +\$3\.00 +1 .*\nwriter +\$1\.50 +\$1\.50 +1 /m);
  expect(table.stdout).toMatch(/^big +\$1\.50/m);
  expect(table.stdout).toMatch(/10% discount on openai +−\$0\.45\nNet +\$4\.05/);
  expect(JSON.parse(json.stdout)).toMatchObject({ totalUsd: 1.5, estimatedUsd: 1.5, rows: [{ name: "writer" }] });
  expect(splitLines(csv.stdout)).toHaveLength(4);
  expect(invalid).toMatchObject({ code: 2, stderr: expect.stringContaining('"soon" is not a period') });
});
