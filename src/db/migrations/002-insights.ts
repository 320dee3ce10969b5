export const INSIGHTS_MIGRATION = `
-- Sums of the calls that insights treat separately, by the quarter of an hour of their admission.
CREATE TABLE call_subtotals (
  starts_at INTEGER NOT NULL,
  -- 'repeated' for the calls of a request loop, or 'unbilled' for calls with no usage, such as errors.
  kind TEXT NOT NULL,
  agent TEXT NOT NULL,
  door TEXT NOT NULL,
  model_id TEXT NOT NULL,
  calls INTEGER NOT NULL,
  cost_nanos INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  cached_input_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  PRIMARY KEY (starts_at, kind, agent, door, model_id)
) STRICT, WITHOUT ROWID;

-- The recent prompt cache use of an agent's model. A row is created by a cache hit.
CREATE TABLE cache_stats (
  agent TEXT NOT NULL,
  door TEXT NOT NULL,
  model_id TEXT NOT NULL,
  last_booked_at INTEGER NOT NULL,
  -- A call that was admitted before this time could not have read what the previous calls wrote.
  warm_at INTEGER NOT NULL,
  -- The hits, and the misses that a later hit ended. Older calls have less weight.
  hit_count REAL NOT NULL,
  isolated_miss_count REAL NOT NULL,
  -- Moving averages over the hits.
  usual_input_tokens REAL NOT NULL,
  usual_cached_tokens REAL NOT NULL,
  usual_cost_nanos INTEGER NOT NULL,
  -- The misses since the last hit, and their session tags, separated by line breaks.
  miss_count INTEGER NOT NULL,
  miss_cost_nanos INTEGER NOT NULL,
  miss_sessions TEXT NOT NULL,
  PRIMARY KEY (agent, door, model_id)
) STRICT, WITHOUT ROWID;
`;
