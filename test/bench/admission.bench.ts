import Database from "better-sqlite3";
import path from "node:path";
import { getReserveId } from "../../dist/src/domain/spend/calls";
import { createDeclaredReservation } from "../../dist/src/domain/spend/reservation";
import { createFixture, createScratchDirectory, runBenchmark, startInProcessWorker } from "./fixture";
import { formatNumber, hasFlag, measureInterleaved, measureRate, printResult } from "./measure";

const HISTORY_CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
const REQUEST = { door: "openai", modelId: "m", inputTokens: 1200, maxOutputTokens: 500 };
const USAGE = { input: 700, cachedInput: 400, output: 210 };

async function createAdmissionFixture(historyCallCount) {
  const fixture = await createFixture({ historyCallCount });
  const worker = await startInProcessWorker(fixture);
  // Stops the background aggregation of the seeded history, which would affect the timing.
  await worker.rollups.stop();
  const caller = worker.agents.authenticate(fixture.token);
  const state = { worker, pairCount: 0, reserveAndSettle };
  async function reserveAndSettle() {
    const { call } = await worker.admissionController.reserve(createDeclaredReservation(REQUEST, caller, new Map()));
    await worker.ledger.settle(getReserveId(call), caller.tokenId, USAGE);
    state.pairCount++;
  }
  return state;
}

function createBaselineCommit() {
  const db = new Database(path.join(createScratchDirectory(), "bare.db"));
  db.exec(
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (id INTEGER PRIMARY KEY, text TEXT)",
  );
  const insert = db.prepare("INSERT INTO rows (text) VALUES (?)");
  return () => insert.run("one row, one commit");
}

runBenchmark(async () => {
  const [empty, large, commit] = [
    await createAdmissionFixture(0),
    await createAdmissionFixture(HISTORY_CALL_COUNT),
    createBaselineCommit(),
  ];
  const commitsBefore = large.worker.store.commitCount;
  const rates = await measureInterleaved(7, {
    empty: () => measureRate(64, 1000, empty.reserveAndSettle),
    large: () => measureRate(64, 1000, large.reserveAndSettle),
    bare: () => measureRate(1, 1000, commit),
  });
  const commitsPerOperation = (large.worker.store.commitCount - commitsBefore) / (2 * large.pairCount);

  printResult("Bare SQLite, one FULL commit per write", `${formatNumber(rates.bare)} commits/s`);
  printResult(
    "Admission, 64 callers, empty ledger",
    `${formatNumber(rates.empty)} pairs/s, ${formatNumber(rates.empty / rates.bare)}× bare`,
    {
      text: "at least 1×",
      isMet: rates.empty >= rates.bare,
    },
  );
  printResult(
    `Admission, 64 callers, ${formatNumber(HISTORY_CALL_COUNT)} calls of history`,
    `${formatNumber(rates.large)} pairs/s, ${formatNumber(rates.large / rates.empty)}× empty`,
    {
      text: "at least 0.8×",
      isMet: rates.large >= 0.8 * rates.empty,
    },
  );
  printResult("Commits per operation, 64 callers", formatNumber(commitsPerOperation), {
    text: "at most 0.1",
    isMet: commitsPerOperation <= 0.1,
  });
  printResult("Admission, one caller", `${formatNumber(await measureRate(1, 2000, large.reserveAndSettle))} pairs/s`);
});
