import { randomBytes } from "node:crypto";
import { RequestHistory } from "../../src/domain/spend/request-history";
import { createApiClient } from "../support/api";
import { createFixture, runBenchmark, startInProcessWorker } from "./fixture";
import { formatNumber, hasFlag, measureMedianMs, measureMs, printResult } from "./measure";

const CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
const REQUEST_COUNT = 2000;

async function measureRepeatDetection(bodyBytes) {
  const buffer = randomBytes(bodyBytes + REQUEST_COUNT);
  async function measureRequestUs(getBody) {
    const bodies = Array.from({ length: REQUEST_COUNT }, (_, index) => getBody(index));
    const history = new RequestHistory();
    const ms = await measureMedianMs(3, () =>
      bodies.forEach((body) => history.findOrCreateRun("/v1/messages", body, 0, 0)),
    );
    return formatNumber((1000 * ms) / REQUEST_COUNT);
  }
  const newLengthUs = await measureRequestUs((index) => buffer.subarray(0, bodyBytes + index));
  const sameLengthUs = await measureRequestUs((index) => buffer.subarray(index, bodyBytes + index));
  printResult(
    `Looking for a repeat of a ${bodyBytes / 1000} KB request`,
    `${newLengthUs} µs if its length is new, ${sameLengthUs} µs if not`,
  );
}

runBenchmark(async () => {
  for (const bodyBytes of [1000, 300_000]) await measureRepeatDetection(bodyBytes);

  const worker = await startInProcessWorker(await createFixture({ historyCallCount: CALL_COUNT }));
  await worker.rollups.processBacklog();
  const api = createApiClient(() => worker.url);
  async function fetchInsights(period) {
    const { status, body } = await api.get(`/routing-spend/insights?period=${period}`);
    if (status !== 200) throw new Error(JSON.stringify(body));
  }
  const firstMs = await measureMs(() => fetchInsights("today"));
  printResult("The first why, which starts the report process", `${formatNumber(firstMs)} ms`);
  for (const period of ["today", "yesterday", "week", "month"]) {
    const ms = await measureMedianMs(5, () => fetchInsights(period));
    printResult(`why ${period}, with ${formatNumber(CALL_COUNT)} calls`, `${formatNumber(ms)} ms`, {
      text: "under 500 ms",
      isMet: ms < 500,
    });
  }
  await worker.stop();
});
