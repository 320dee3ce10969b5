import { sql } from "kysely";
import { expect } from "vitest";
import { buildBookingsSource, selectRows } from "../../src/reporting/summaries/rollup-repository";
import { openTestStore, postgresTest } from "../support/database";

postgresTest("a worker joins a range of bookings to their calls without scanning the ledger", async () => {
  const { database } = await openTestStore();
  await sql`
    INSERT INTO calls (id, admitted_at, door, model_id, agent, key_ref, hold_nanos, input_tokens, max_output_tokens)
    SELECT i, i, 'openai', 'm', 'agent', 'openai', 1, 1, 1 FROM generate_series(1, 20000) AS i;
    INSERT INTO bookings (id, call_id, kind, booked_at, cost_nanos, estimated, input_tokens, cached_input_tokens, output_tokens, cache_saving_nanos)
    SELECT id, id, 'settled', id, 1, 0, 1, 0, 1, 0 FROM calls;
    ANALYZE calls, bookings`.execute(database);

  const source = buildBookingsSource({ firstId: 1000, lastId: 3000 });
  const plan = JSON.stringify(await selectRows(database, sql`EXPLAIN SELECT max(tags) ${source}`));

  expect(plan).toContain("Nested Loop");
  expect(plan).not.toContain("Seq Scan");
});
