export const TAGS_MIGRATION = `
-- A JSON object with sorted keys, or NULL if there are no tags.
ALTER TABLE calls ADD COLUMN tags TEXT;
ALTER TABLE agents ADD COLUMN tags TEXT;

-- With it, token_id is that of the agent's token from which the child descends.
ALTER TABLE calls ADD COLUMN child_token_id TEXT;
DROP INDEX calls_by_reserve_id;
CREATE UNIQUE INDEX calls_by_reserve_id ON calls (reserve_id, token_id, coalesce(child_token_id, ''))
WHERE reserve_id IS NOT NULL;

-- Only the tokens that may still be valid. The cap and the total of the scope token:ID outlast the row.
CREATE TABLE child_tokens (
  token_hash TEXT PRIMARY KEY,
  id TEXT NOT NULL,
  agent TEXT NOT NULL,
  -- Includes the tags of its ancestors.
  tags TEXT,
  created_at INTEGER NOT NULL,
  expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One row for each tag key and window that has a cap. The state is 'counting', 'complete' or 'deleting'.
CREATE TABLE tag_counters (
  id INTEGER PRIMARY KEY,
  tag_key TEXT NOT NULL,
  window TEXT NOT NULL,
  state TEXT NOT NULL,
  created_at INTEGER NOT NULL
) STRICT;

-- Like totals, for each value of a counter's key, in lower case.
CREATE TABLE tag_totals (
  counter_id INTEGER NOT NULL,
  value TEXT NOT NULL,
  serial INTEGER NOT NULL,
  booked_nanos INTEGER NOT NULL,
  held_nanos INTEGER NOT NULL,
  PRIMARY KEY (counter_id, value)
) STRICT, WITHOUT ROWID;
CREATE INDEX tag_totals_by_amount ON tag_totals (counter_id, serial, booked_nanos);
`;
