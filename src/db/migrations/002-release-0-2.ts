export const RELEASE_0_2_MIGRATION = `
-- Format 1 stored the dates of the last digests as a JSON array. They become the state of a deduplication key.
REPLACE INTO latches
SELECT 'digest', group_concat(dates.value, ',' ORDER BY dates.key), 0
FROM stored_values, json_each(stored_values.json) AS dates WHERE name = 'digest' GROUP BY name;
DELETE FROM stored_values WHERE name = 'digest';

-- Format 1 stored the reported price drifts as one JSON object, and each account's reported excess by day in its
-- state. Both become deduplication keys. Neither repeats after an interval, so fired_at is unused.
REPLACE INTO latches
SELECT 'price-drift' || char(10) || drifts.key, drifts.value, 0
FROM stored_values, json_each(stored_values.json) AS drifts WHERE name = 'price-drift';
DELETE FROM stored_values WHERE name = 'price-drift';
REPLACE INTO latches
SELECT 'over-billed ' || account || char(10) || days.key, CAST(days.value AS TEXT), 0
FROM reconciliations, json_each(reconciliations.json, '$.announcedUsd') AS days;
UPDATE reconciliations SET json = json_remove(json, '$.announcedUsd');

-- Null unless the proxy made the call. http_status is also null if no response arrived.
ALTER TABLE bookings ADD COLUMN http_status INTEGER;
ALTER TABLE bookings ADD COLUMN duration_ms INTEGER;

-- Both amounts are held in addition to the call's hold_nanos. Only the extension is booked if the hold expires.
ALTER TABLE open_holds ADD COLUMN extension_nanos INTEGER NOT NULL DEFAULT 0;
ALTER TABLE open_holds ADD COLUMN margin_nanos INTEGER NOT NULL DEFAULT 0;
-- Set for the one open call of an unverified signature that has no margin.
ALTER TABLE open_holds ADD COLUMN trial_signature TEXT;
-- Its agent and model, which may also have only one such call open.
ALTER TABLE open_holds ADD COLUMN trial_group TEXT;

CREATE TABLE signatures (
  signature TEXT PRIMARY KEY,
  verified INTEGER NOT NULL,
  updated_at INTEGER NOT NULL,
  -- When a call last exceeded its bound, or 0. The remaining columns are the largest excesses.
  exceeded_at INTEGER NOT NULL,
  excess_input_tokens INTEGER NOT NULL,
  excess_output_tokens INTEGER NOT NULL,
  rate_multiplier REAL NOT NULL,
  excess_fee_nanos INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The responses, items and conversations that providers store. None of their content is here.
CREATE TABLE stored_items (
  id TEXT PRIMARY KEY,
  agent TEXT NOT NULL,
  call_id INTEGER NOT NULL,
  token_count INTEGER NOT NULL,
  expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX stored_items_by_expiry ON stored_items (expires_at);

ALTER TABLE agents ADD COLUMN keep_output_limit INTEGER NOT NULL DEFAULT 0;
`;
