import Database from "better-sqlite3";
import { request } from "undici";
import { expect, test } from "vitest";
import { sqliteTest } from "../../support/database";
import { waitUntil } from "../../support/helpers";
import { createExternalCallWait, createReviewWait, startFlows } from "./support";

const waitForPollCount = (purser, count) => waitUntil(() => purser.worker.flowEventLog.pollCount === count);

async function fetchAllPages(api, query) {
  const pages = [];
  for (let next = ""; next !== null; ) {
    const { body } = await api.get(`/flows?${query}${next && `&before=${next}`}`);
    pages.push(body.flows.map(({ flowId }) => flowId));
    next = body.next;
  }
  return pages;
}

test("every combination of filters returns exactly the matching flows, newest first", async () => {
  const { scout, other, admin } = await startFlows();
  const flows = [];
  for (const ownerKey of ["a", "b"]) {
    for (const controller of [scout, other]) {
      flows.unshift(await controller.create({ ownerKey }));
      flows.unshift(await controller.createWaiting(createReviewWait(), { ownerKey }));
      flows.unshift(await controller.change(await controller.createRunning({ ownerKey }), "finish"));
      flows.unshift(await controller.createWaiting(createExternalCallWait(), { ownerKey }));
    }
  }
  const filterDimensions = [
    {
      "": () => true,
      "status=live": (flow) => !flow.endedAt,
      "status=waiting": (flow) => flow.waitJson,
      "status=succeeded": (flow) => flow.endedAt,
    },
    { "": () => true, "waitKind=human-review": (flow) => flow.waitJson?.question },
    { "": () => true, "controllerId=scout": (flow) => flow.controllerId === "scout" },
    { "": () => true, "ownerKey=a": (flow) => flow.ownerKey === "a" },
  ];
  const combinations = filterDimensions.reduce(
    (prefixes, dimension) =>
      prefixes.flatMap((combination) => Object.entries(dimension).map((entry) => [...combination, entry])),
    [[]],
  );
  for (const combination of combinations) {
    const query = [...combination.map(([text]) => text).filter(Boolean), "limit=3"].join("&");
    const expected = flows
      .filter((flow) => combination.every(([, matches]) => matches(flow)))
      .map(({ flowId }) => flowId);
    expect((await fetchAllPages(admin, query)).flat(), query).toEqual(expected);
  }
  expect((await scout.get("/flows/waiting")).body.flows).toEqual(
    flows.filter((flow) => flow.waitJson && flow.controllerId === "scout"),
  );
});

test("a page ends early at its size limit, and the next page continues from it", async () => {
  const { scout } = await startFlows();
  await Promise.all(Array.from({ length: 20 }, () => scout.create({ stateJson: { text: "x".repeat(65_000) } })));
  expect((await fetchAllPages(scout, "limit=1000")).map((page) => page.length)).toEqual([4, 4, 4, 4, 4]);
});

test("an ownerKey search returns a cursor at its scan limit, and skips no flow", async () => {
  const { purser, scout } = await startFlows();
  const ownFlow = await scout.create();
  const { store, flowStateMachine } = purser.worker;
  await store.write((transaction) => {
    for (let index = 0; index < 5010; index++)
      flowStateMachine.create(transaction, "other", { ownerKey: "owner", idempotencyKey: String(index), goal: "g" });
  });
  expect(await fetchAllPages(scout, "ownerKey=owner")).toEqual([[], [ownFlow.flowId]]);
});

test("the event feed returns every event after a cursor, across a restart", async () => {
  const { purser, scout, anonymous } = await startFlows();
  const flow = await scout.createWaiting(createExternalCallWait());
  const { events, next } = (await scout.get("/flows/events?limit=2")).body;
  expect(events).toMatchObject([
    { op: "create", from_status: null, to_status: "queued", revision: 1, controllerId: "scout" },
    { op: "start", from_status: "queued", to_status: "running", currentStep: "work" },
  ]);
  await anonymous.tryCallback(flow);
  await purser.restart();
  expect((await scout.listEvents(`after=${next}`)).map(({ op, waitKind }) => `${op} ${waitKind}`)).toEqual([
    "wait external-call",
    "resume external-call",
  ]);
});

test("the database rejects the deletion of events", async () => {
  const { purser, scout } = await startFlows();
  await scout.create();
  await expect(purser.worker.store.database.deleteFrom("flowEvents").execute()).rejects.toThrow(/append-only/);
});

test("a long poll returns on a matching event, on its timeout, or on shutdown", async () => {
  const { purser, scout, other, clock } = await startFlows();
  const first = scout.get("/flows/events?wait=30");
  await waitForPollCount(purser, 1);
  await other.create();
  const { flowId } = await scout.create();
  expect((await first).body).toMatchObject({ events: [{ flowId }], next: 2 });

  for (const endPoll of [() => clock.advance({ seconds: 30 }), () => purser.worker.stop()]) {
    const poll = scout.get("/flows/events?after=2&wait=30");
    await waitForPollCount(purser, 1);
    await endPoll();
    expect((await poll).body).toEqual({ events: [], next: 2 });
  }
});

test("the timeout of a long poll is clamped to 60 seconds", async () => {
  const { purser, scout, clock } = await startFlows();
  const poll = scout.get("/flows/events?wait=300");
  await waitForPollCount(purser, 1);
  clock.advance({ seconds: 60 });
  expect((await poll).body).toEqual({ events: [], next: 0 });
});

test("a cursor beyond the last event, as after a restore, skips no new event", async () => {
  const { purser, scout } = await startFlows();
  await scout.create();
  const poll = scout.get("/flows/events?after=500&wait=30");
  await waitForPollCount(purser, 1);
  const { flowId } = await scout.create();
  expect((await poll).body).toMatchObject({ events: [{ flowId }], next: 2 });
});

test("a token can have 256 open long polls, and a disconnect releases one", async () => {
  const { purser, scout, other } = await startFlows();
  const startPoll = (signal) =>
    request(`${purser.worker.url}/flows/events?wait=60`, {
      headers: { authorization: `Bearer ${scout.token}` },
      signal,
    });
  const abortControllers = Array.from({ length: 256 }, () => new AbortController());
  const polls = Promise.allSettled(abortControllers.map(({ signal }) => startPoll(signal)));
  await waitForPollCount(purser, 256);
  expect(await scout.get("/flows/events?wait=60")).toMatchObject({ status: 429, body: { code: "max_polls" } });
  const otherAgentPoll = other.get("/flows/events?wait=60");
  await waitForPollCount(purser, 257);

  for (const abortController of abortControllers) abortController.abort();
  await polls;
  await waitForPollCount(purser, 1);
  await other.create();
  expect((await otherAgentPoll).body.events).toHaveLength(1);
});

test.each([0, 2])("reads return the latest revision with a cache of %i entries", async (maxEntries) => {
  const { purser, scout } = await startFlows({ flows: { cache: { maxEntries } } });
  const flows = [await scout.createRunning(), await scout.createRunning(), await scout.createRunning()];
  for (const flow of flows) {
    const saved = await scout.change(flow, "state", { statePatch: { a: 1 } });
    expect([await scout.read(flow), (await scout.get(`/flows/${flow.flowId}?bypassCache=true`)).body]).toEqual([
      saved,
      saved,
    ]);
  }
  expect(purser.worker.flowStore.cachedCount).toBe(maxEntries);
});

test("bypassCache reads from the database", async () => {
  const { purser, scout } = await startFlows();
  const { flowId } = await scout.create();
  await purser.worker.store.database
    .updateTable("flows")
    .set(({ fn, val }) => ({ json: fn("replace", ["json", val("A goal"), val("Edited")]) }))
    .execute();
  expect((await scout.get(`/flows/${flowId}?bypassCache=false`)).body.goal).toBe("A goal");
  expect((await scout.get(`/flows/${flowId}?bypassCache`)).body.goal).toBe("Edited");
});

sqliteTest("a commit by another process invalidates the cache", async () => {
  const { purser, scout } = await startFlows();
  const flow = await scout.create();
  expect((await scout.read(flow)).goal).toBe("A goal");
  const otherConnection = new Database(purser.worker.settings.home.databaseFile);
  otherConnection.exec("UPDATE flows SET json = json_set(json, '$.goal', 'Edited')").close();
  expect((await scout.read(flow)).goal).toBe("Edited");
});
