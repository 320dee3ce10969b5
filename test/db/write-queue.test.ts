import Database from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { openTestStore, postgresTest, sqliteTest } from "../support/database";
import { createTempDirectory, registerCleanup, waitUntil } from "../support/helpers";

/** A note is a row of `caps_log`, which is append-only and not resident. */
async function openStores(options = {}) {
  const home = createTempDirectory();
  const store = await openTestStore({ home, ...options });
  const otherStore = await openTestStore({ home });
  const insertNote = (transaction, text) =>
    transaction.put("capsLog", { id: transaction.allocateId("capsLog"), at: 0, actor: "", action: "", text });
  const writeNote = (text) => store.write((transaction) => insertNote(transaction, text));
  const readCommittedNotes = async () =>
    (await otherStore.database.selectFrom("capsLog").select("text").orderBy("id").execute()).map(({ text }) =>
      text.trimEnd(),
    );
  return { store, otherStore, insertNote, writeNote, readCommittedNotes };
}

function stopDecisionTimer() {
  vi.spyOn(performance, "now").mockReturnValue(0);
  registerCleanup(vi.restoreAllMocks);
}

test("concurrent writes share one commit, and resolve after it", async () => {
  const { store, writeNote, readCommittedNotes } = await openStores();
  stopDecisionTimer();
  const visibleNotes = await Promise.all(
    Array.from({ length: 64 }, (_, index) => writeNote(`n${index}`).then(readCommittedNotes)),
  );

  expect(new Set(visibleNotes.map(({ length }) => length))).toEqual(new Set([64]));
  expect(store.commitCount).toBe(1);
});

sqliteTest("each commit is synchronized to disk", async () => {
  expect((await openTestStore()).driver.db.pragma("synchronous", { simple: true })).toBe(2);
});

test("a batch takes three calls to the driver, however many of its operations need rows loaded", async () => {
  const { store, insertNote, writeNote } = await openStores();
  await writeNote("The first commit of a database also reloads its tables.");
  stopDecisionTimer();
  const spies = ["begin", "run", "commit"].map((method) => vi.spyOn(store.driver, method));

  await Promise.all(
    Array.from({ length: 100 }, (_, index) =>
      store.write((transaction) => insertNote(transaction, `${transaction.tables.storedItems.find(`item ${index}`)}`)),
    ),
  );

  expect(spies.map((spy) => spy.mock.calls.length)).toEqual([1, 1, 1]);
});

test("slow writes are spread over several commits, in order, so that the event loop is not blocked", async () => {
  const { store, insertNote, readCommittedNotes } = await openStores();
  const writeSlowly = (text) =>
    store.write((transaction) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      insertNote(transaction, text);
    });
  await Promise.all(["a", "b", "c"].map(writeSlowly));
  expect([store.commitCount, await readCommittedNotes()]).toEqual([3, ["a", "b", "c"]]);
});

test("a deferred write commits with the next write, after a delay, or on synchronize", async () => {
  const { store, insertNote, writeNote, readCommittedNotes } = await openStores();
  const writeDeferred = (text) =>
    store.writeWithRetry((transaction) => insertNote(transaction, text), { deferred: true });

  await Promise.all([writeDeferred("a"), writeNote("b")]);
  await writeDeferred("c");
  void writeDeferred("d");
  await store.synchronize();

  expect(await readCommittedNotes()).toEqual(["a", "b", "c", "d"]);
});

test("an operation that throws rolls back only its own changes, in the database and in memory", async () => {
  const { store, insertNote, readCommittedNotes } = await openStores();
  const committedTexts = [];
  const writeNote = (text, shouldThrow = false) =>
    store.write((transaction) => {
      insertNote(transaction, text);
      transaction.put("chatState", { name: text, json: "1" });
      transaction.afterCommit(() => committedTexts.push(text));
      if (shouldThrow) throw new Error("Simulated failure");
    });

  const results = await Promise.allSettled([writeNote("a"), writeNote("b", true), writeNote("c")]);

  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  const residentNames = store.tables.chatState.listLoaded().map(({ name }) => name);
  expect([await readCommittedNotes(), committedTexts, residentNames]).toEqual(Array(3).fill(["a", "c"]));
});

test("a statement that the database rejects fails only its own operation", async () => {
  const { writeNote, readCommittedNotes } = await openStores();
  const results = await Promise.allSettled([writeNote("a"), writeNote(null), writeNote("c")]);
  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  expect(await readCommittedNotes()).toEqual(["a", "c"]);
});

test("text is stored unchanged, whatever its characters", async () => {
  const { writeNote, readCommittedNotes } = await openStores();
  const texts = ["'); DROP TABLE calls; --", "\\'; ? $1 $& \\\\", "nul \0 and \uffff0 \uffff", "é 🧊\r\n."];
  await Promise.all(texts.map(writeNote));
  expect(await readCommittedNotes()).toEqual(texts);
});

test("a row whose key has a lone surrogate is found again, by any store", async () => {
  const { store, otherStore } = await openStores();
  const key = { controllerId: "a", address: "cut \ud83d" };
  await store.write((transaction) => transaction.put("spentCorrelations", { ...key, flowId: "f", consumed: 1 }));
  const findFlowId = ({ tables }) => tables.spentCorrelations.find(key.address)?.flowId;
  expect([await store.read(findFlowId), await otherStore.read(findFlowId)]).toEqual(["f", "f"]);
});

sqliteTest("a full disk fails the whole batch, and writeWithRetry commits first once space is available", async () => {
  const { store, insertNote, writeNote, readCommittedNotes } = await openStores();
  const { db } = store.driver;
  db.pragma(`max_page_count = ${db.pragma("page_count", { simple: true })}`);

  const results = await Promise.allSettled([
    writeNote("small"),
    store.writeWithRetry((transaction) => insertNote(transaction, "retry".padEnd(500_000))),
  ]);
  expect(results.map(({ reason }) => reason.code)).toEqual(["storage_failed", "storage_failed"]);
  await expect(writeNote("blocked")).rejects.toThrow("disk is full");
  expect(await readCommittedNotes()).toEqual([]);

  db.pragma("max_page_count = 100000");
  await waitUntil(async () => (await readCommittedNotes()).length > 0);
  await writeNote("after");
  expect(await readCommittedNotes()).toEqual(["retry", "after"]);
});

sqliteTest("a write waits up to lockTimeoutMs for another connection's lock, without blocking", async () => {
  const { store, writeNote, readCommittedNotes } = await openStores({ lockTimeoutMs: 200 });
  const lockingConnection = new Database(store.driver.db.name).exec("BEGIN IMMEDIATE");
  registerCleanup(() => lockingConnection.close());
  await expect(writeNote("timed out")).rejects.toThrow("locked");

  const pendingWrite = writeNote("retried");
  setTimeout(() => lockingConnection.exec("COMMIT"), 10);
  await pendingWrite;
  expect(await readCommittedNotes()).toEqual(["retried"]);
});

postgresTest("a process that stalls while it holds the write lock loses the lock and its writes", async () => {
  const { store, otherStore, insertNote, writeNote, readCommittedNotes } = await openStores();
  const commit = store.driver.commit.bind(store.driver);
  let otherWrite;
  vi.spyOn(store.driver, "commit").mockImplementationOnce(async (statements) => {
    await (otherWrite = otherStore.write((transaction) => insertNote(transaction, "other")));
    await commit(statements);
  });

  await expect(writeNote("stalled")).rejects.toMatchObject({ code: "storage_failed" });
  await otherWrite;
  await writeNote("after");
  expect(await readCommittedNotes()).toEqual(["other", "after"]);
});
