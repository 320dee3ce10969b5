import { resolveHome } from "../../dist/src/config/home";
import { openDatabase } from "../../dist/src/db/connection";
import { createApiClient } from "../support/api";
import { createFixture, runBenchmark, startInProcessWorker } from "./fixture";
import { formatNumber, hasFlag, measureLongestStallMs, printResult } from "./measure";

const CALL_COUNT = hasFlag("full") ? 5_000_000 : 1_000_000;
const CUSTOMER_COUNT = 100_000;

async function measureOperation(title: string, operation: () => Promise<unknown>) {
  const startedAt = performance.now();
  const stallMs = await measureLongestStallMs(operation);
  printResult(title, `${formatNumber(performance.now() - startedAt)} ms, longest stall ${formatNumber(stallMs)} ms`, {
    text: "no stall above 50 ms",
    isMet: stallMs <= 50,
  });
}

runBenchmark(async () => {
  const fixture = await createFixture({ historyCallCount: CALL_COUNT });
  openDatabase(resolveHome(fixture.env))
    .exec(
      `DROP TRIGGER calls_no_update; UPDATE calls SET tags = json_object('customer', 'c' || (id % ${CUSTOMER_COUNT}))`,
    )
    .close();
  const worker = await startInProcessWorker(fixture);
  const admin = createApiClient(() => worker.url);
  await admin.get("/status");

  await measureOperation(
    `First cap for ${formatNumber(CUSTOMER_COUNT)} customers, ${formatNumber(CALL_COUNT)} calls`,
    () => admin.apply({ action: "caps-adjust", scope: "tag:customer=*", lifetimeCapUsd: 20 }),
  );
  await measureOperation("A further cap on the same key", () =>
    admin.apply({ action: "caps-adjust", scope: "tag:customer=c1", lifetimeCapUsd: 50 }),
  );
  await measureOperation("Status, with the top customers", () => admin.get("/status"));
  await worker.stop();
});
