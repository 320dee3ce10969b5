import { expect, test } from "vitest";
import { verifyDatabase } from "../../src/operations/backup";
import { verifyFlows } from "../../src/operations/flow-divergence";
import { createReviewWait, startFlows } from "../domain/flows/support";
import { runCli } from "../support/processes";
import { createBackupFile, createFormat1File, executeSql } from "./backup-fixture";

const replaceInFlow = (rowId, oldText, newText) =>
  `UPDATE flows SET json = replace(json, '${oldText}', '${newText}') WHERE id = ${rowId}`;

/** Row 1 is a waiting flow, and row 2 an initiative. */
async function createFixture() {
  const fixture = await startFlows();
  const flow = await fixture.scout.createWaiting(createReviewWait({ details: "Draft" }));
  await fixture.purser.worker.initiatives.create({
    id: "launch",
    title: "Launch",
    phases: [{ id: "plan", name: "Plan" }],
  });
  return { ...fixture, flow };
}

test.each([
  [replaceInFlow(1, '"waiting"', '"succeeded"'), 'has status "succeeded", but its audit trail has "waiting"'],
  [replaceInFlow(1, '"revision":3', '"revision":2'), "has revision 2, but its audit trail has 3"],
  [replaceInFlow(1, "{", ""), "in row 1 is not a readable record"],
  ["UPDATE flows SET state = 'running' WHERE id = 1", "is indexed under a different state"],
  ["DELETE FROM flows WHERE id = 1", "has audit events, but no record"],
  [
    "INSERT INTO flow_events SELECT 99, at, flow_id, 5, current_step, to_status, to_status, wait_kind, controller_id, op FROM flow_events WHERE seq = 3",
    "a missing or altered event",
  ],
  [replaceInFlow(2, '"active"', '"completed"'), 'has status "running", but initiative launch has "succeeded"'],
  [replaceInFlow(2, '"needsUser":false', '"needsUser":true'), 'but initiative launch has "waiting"'],
  [replaceInFlow(2, '"phases"', '"phrases"'), "does not contain a valid initiative"],
])("after %s, the check reports that one flow %s", async (sql, problem) => {
  const { purser } = await createFixture();
  await executeSql(purser, sql);
  expect((await verifyFlows(purser.worker.store.database)).divergences).toEqual([expect.stringContaining(problem)]);
});

test("a divergence fails purser verify, and the daily job alerts once and still makes its backup", async () => {
  const { purser, flow } = await createFixture();
  await executeSql(purser, replaceInFlow(1, '"work"', '"other"'));

  expect(await runCli(purser, ["verify"])).toMatchObject({ code: 1, stdout: expect.stringContaining(flow.flowId) });
  await purser.runJob("backup");
  await purser.restart();
  await purser.runJob("backup");
  expect(purser.listAlerts("flow-divergence")).toMatchObject([{ fields: { divergenceCount: 1 } }]);
  expect(purser.worker.store.tables.storedValues.find("last-backup")).toBeDefined();
});

test("a format 1 database has no divergence", async () => {
  const verification = await verifyDatabase({ dialect: "sqlite", file: createFormat1File() });
  expect(verification.divergences).toEqual([]);
  expect(verification.flows).toBeGreaterThan(1);
});

test("a restored backup has no divergence, and has the details of its open review", async () => {
  const { purser, scout, flow } = await createFixture();
  await purser.worker.initiatives.remove("launch");
  const file = await createBackupFile(purser);
  await scout.createRunning();
  await purser.restart(async () => expect(await runCli(purser, ["restore", file])).toMatchObject({ code: 0 }));

  expect(await verifyFlows(purser.worker.store.database)).toMatchObject({ flows: 2, divergences: [] });
  expect((await purser.get(`/flows/${flow.flowId}`)).body.waitJson.details).toBe("Draft");
});
