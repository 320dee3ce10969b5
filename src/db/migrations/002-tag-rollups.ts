const MEASURE_COLUMNS = `calls INTEGER NOT NULL,
  cost_nanos INTEGER NOT NULL,
  estimated_nanos INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  cached_input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_saving_nanos INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL,
  unitemized_calls INTEGER NOT NULL`;

export const TAG_ROLLUPS_MIGRATION = `
-- No call of the row costs more. A search for the most expensive calls skips rows by it. Only quarter hours use it.
ALTER TABLE spend_rollups ADD COLUMN max_cost_nanos INTEGER NOT NULL DEFAULT 0;
UPDATE spend_rollups SET max_cost_nanos = peaks.nanos FROM (
  SELECT admitted_at - admitted_at % 900000 AS quarter_start, door, model_id, agent, max(cost_nanos) AS nanos
  FROM bookings CROSS JOIN calls WHERE calls.id = call_id AND bookings.id <= (SELECT booking_id FROM rollup_cursor)
  GROUP BY 1, 2, 3, 4
) AS peaks
WHERE layer IN (0, 1, 2) AND span_ms = 900000 AND starts_at = quarter_start AND spend_rollups.door = peaks.door
  AND spend_rollups.model_id = peaks.model_id AND spend_rollups.agent = peaks.agent;

-- The sums of each tag in one batch of bookings, by quarter hour. A batch is sorted, split into segments, and
-- appended, so no page is rewritten. The value '' has the negated sums of the key's other values.
CREATE TABLE tag_rollups (
  segment_id INTEGER NOT NULL,
  tag_key TEXT NOT NULL,
  tag_value TEXT NOT NULL,
  row_index INTEGER NOT NULL,
  starts_at INTEGER NOT NULL,
  door TEXT NOT NULL,
  model_id TEXT NOT NULL,
  agent TEXT NOT NULL,
  key_ref TEXT NOT NULL,
  ${MEASURE_COLUMNS},
  first_call_id INTEGER NOT NULL,
  last_call_id INTEGER NOT NULL,
  max_cost_nanos INTEGER NOT NULL,
  PRIMARY KEY (segment_id, tag_key, tag_value, row_index)
) STRICT, WITHOUT ROWID;

-- A segment is listed once its whole batch is written. The times are the lowest and highest starts_at of its rows.
CREATE TABLE tag_segments (id INTEGER PRIMARY KEY, first_starts_at INTEGER NOT NULL, last_starts_at INTEGER NOT NULL) STRICT;

-- The sums of tag_rollups by UTC month.
CREATE TABLE tag_months (
  starts_at INTEGER NOT NULL,
  tag_key TEXT NOT NULL,
  tag_value TEXT NOT NULL,
  ${MEASURE_COLUMNS},
  PRIMARY KEY (starts_at, tag_key, tag_value)
) STRICT, WITHOUT ROWID;

-- The last booking that is in a listed segment, and the last segment that is in tag_months. Format 1 had no tags.
CREATE TABLE tag_cursor (id INTEGER PRIMARY KEY, booking_id INTEGER NOT NULL, merged_segment_id INTEGER NOT NULL) STRICT;
INSERT INTO tag_cursor SELECT 1, coalesce(max(id), 0), 0 FROM bookings;
`;
