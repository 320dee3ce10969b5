import path from "node:path";
import { expect, test } from "vitest";
import { postgresTest, usesPostgres } from "../../support/database";
import { IS_LONG_RUN } from "../long-run";
import { runFaults } from "./run-faults";

const FAULT_COUNT = IS_LONG_RUN ? 100 : 5;
const MAX_FAILOVER_MS = 3000;

postgresTest(
  `three workers keep every guarantee through ${FAULT_COUNT} faults under load`,
  async () => {
    const { violations, counts, worstTimes } = await runFaults({ faultCount: FAULT_COUNT });

    if (IS_LONG_RUN) console.log(`${FAULT_COUNT} faults:`, counts, worstTimes);
    expect(violations).toEqual([]);
    for (const [name, count] of Object.entries(counts)) expect(count, name).toBeGreaterThan(0);
    if (IS_LONG_RUN) expect(worstTimes.admissionMs.ms).toBeLessThan(MAX_FAILOVER_MS);
  },
  60_000 + FAULT_COUNT * 20_000,
);

test.runIf(usesPostgres && IS_LONG_RUN)(
  "the fault run detects workers that ignore each other's totals and freezes",
  async () => {
    const env = { NODE_OPTIONS: `--require "${path.join(__dirname, "stale-memory-bug.js")}"` };

    const { violations } = await runFaults({ faultCount: 5, env });

    expect(violations.map((violation) => violation.split(":")[0])).toEqual(
      expect.arrayContaining(["cap exceeded", "admitted after a freeze", "verify failed"]),
    );
  },
  180_000,
);
