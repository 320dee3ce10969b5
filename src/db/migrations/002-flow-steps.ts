export const FLOW_STEPS_MIGRATION = `
-- The outcome of each step of flows.run. A row is written once.
CREATE TABLE flow_steps (
  flow_row_id INTEGER NOT NULL,
  name TEXT NOT NULL,
  -- The order in which the function reached its steps, from 0.
  step_index INTEGER NOT NULL,
  kind TEXT NOT NULL,
  status TEXT NOT NULL,
  attempts INTEGER NOT NULL,
  duration_ms INTEGER NOT NULL,
  ended_at INTEGER NOT NULL,
  -- What the row adds to its controller's storage.
  byte_count INTEGER NOT NULL,
  -- The result, or the error of a failed step. NULL if the result is undefined.
  json TEXT,
  PRIMARY KEY (flow_row_id, name)
) STRICT;
CREATE INDEX flow_steps_in_order ON flow_steps (flow_row_id, step_index, name);

-- The runner that holds each live flow. It is apart from the flow, so that a heartbeat does not rewrite the record.
CREATE TABLE flow_runners (
  flow_row_id INTEGER PRIMARY KEY,
  runner_id TEXT NOT NULL,
  heartbeat_count INTEGER NOT NULL,
  lease_ms INTEGER NOT NULL,
  pid INTEGER NOT NULL,
  pid_space TEXT NOT NULL
) STRICT;

-- The step of flow_id that made the call.
ALTER TABLE calls ADD COLUMN step_name TEXT;
CREATE INDEX calls_of_steps ON calls (flow_id) WHERE step_name IS NOT NULL;
`;
