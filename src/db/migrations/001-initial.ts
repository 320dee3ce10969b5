// Released as format 1. SQLite stores this text, comments included, so it must never change.
export const INITIAL_SCHEMA = `
CREATE TABLE stored_values (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE job_runs (
  name TEXT PRIMARY KEY,
  schedule TEXT NOT NULL,
  due_at INTEGER NOT NULL,
  last_run_at INTEGER,
  last_error TEXT,
  failures_in_a_row INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE lease (
  id INTEGER PRIMARY KEY CHECK (id = 1),
  epoch INTEGER NOT NULL,
  -- Counts renewals. A standby watches it change, so no two clocks are ever compared.
  beat INTEGER NOT NULL,
  -- NULL when the last holder gave the lease up.
  pid INTEGER,
  pid_space TEXT,
  url TEXT
) STRICT;
INSERT INTO lease (id, epoch, beat) VALUES (1, 0, 0);

-- The ledger is two tables. A call's row is its hold, as admitted.
CREATE TABLE calls (
  id INTEGER PRIMARY KEY,
  admitted_at INTEGER NOT NULL,
  door TEXT NOT NULL,
  model_id TEXT NOT NULL,
  agent TEXT NOT NULL,
  -- NULL on a free door, as is price_id.
  key_ref TEXT,
  flow_id TEXT,
  price_id INTEGER,
  -- Set when the price was stale: the door's conservativeMax as JSON, or 'null' if it had none.
  stale_markup TEXT,
  hold_nanos INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  max_output_tokens INTEGER NOT NULL,
  -- NULL when the proxy made the hold.
  token_id INTEGER,
  -- Only an id that the caller chose. Others are derived from the row, which spares an index entry.
  reserve_id TEXT
) STRICT;
CREATE INDEX calls_by_agent ON calls (agent);
CREATE UNIQUE INDEX calls_by_reserve_id ON calls (reserve_id, token_id) WHERE reserve_id IS NOT NULL;

-- What a call cost. To replace a booking, a 'reversal' row negates it first, so any total is a plain sum.
CREATE TABLE bookings (
  id INTEGER PRIMARY KEY,
  call_id INTEGER NOT NULL,
  kind TEXT NOT NULL,
  booked_at INTEGER NOT NULL,
  cost_nanos INTEGER NOT NULL,
  estimated INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  cached_input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_saving_nanos INTEGER NOT NULL,
  -- The provider's own id for the call, where its cost can be looked up later.
  provider_id TEXT
) STRICT;
CREATE INDEX bookings_by_call ON bookings (call_id);

CREATE TRIGGER calls_no_update BEFORE UPDATE ON calls
BEGIN SELECT RAISE(ABORT, 'calls is append-only'); END;
CREATE TRIGGER calls_no_delete BEFORE DELETE ON calls
BEGIN SELECT RAISE(ABORT, 'calls is append-only'); END;

CREATE TRIGGER bookings_no_update BEFORE UPDATE ON bookings
BEGIN SELECT RAISE(ABORT, 'bookings is append-only'); END;
CREATE TRIGGER bookings_no_delete BEFORE DELETE ON bookings
BEGIN SELECT RAISE(ABORT, 'bookings is append-only'); END;

CREATE TABLE open_holds (call_id INTEGER PRIMARY KEY, expires_at INTEGER NOT NULL) STRICT;

-- A row whose serial is not that of the current window counts as zero.
CREATE TABLE totals (
  scope TEXT NOT NULL,
  window TEXT NOT NULL,
  serial INTEGER NOT NULL,
  booked_nanos INTEGER NOT NULL,
  held_nanos INTEGER NOT NULL,
  PRIMARY KEY (scope, window)
) STRICT, WITHOUT ROWID;

CREATE TABLE caps (
  scope TEXT NOT NULL,
  window TEXT NOT NULL,
  cap_nanos INTEGER NOT NULL,
  -- Added to the cap while the window has this serial.
  top_up_nanos INTEGER NOT NULL DEFAULT 0,
  top_up_serial INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (scope, window)
) STRICT, WITHOUT ROWID;

CREATE TABLE freezes (
  scope TEXT PRIMARY KEY,
  frozen_at INTEGER NOT NULL,
  actor TEXT NOT NULL,
  reason TEXT,
  -- The caps log entry of the latest freeze, which an unfreeze plan must have seen.
  log_id INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE doors (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE price_points (
  id INTEGER PRIMARY KEY,
  door TEXT NOT NULL,
  approved_at INTEGER NOT NULL,
  json TEXT NOT NULL
) STRICT;

CREATE TRIGGER price_points_no_update BEFORE UPDATE ON price_points
BEGIN SELECT RAISE(ABORT, 'price_points is append-only'); END;
CREATE TRIGGER price_points_no_delete BEFORE DELETE ON price_points
BEGIN SELECT RAISE(ABORT, 'price_points is append-only'); END;

CREATE TABLE current_prices (
  door TEXT NOT NULL,
  -- The model id in lower case.
  model_key TEXT NOT NULL,
  price_id INTEGER NOT NULL,
  as_of INTEGER NOT NULL,
  PRIMARY KEY (door, model_key)
) STRICT, WITHOUT ROWID;

CREATE TABLE caps_log (
  id INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  actor TEXT NOT NULL,
  action TEXT NOT NULL,
  text TEXT NOT NULL
) STRICT;

CREATE TRIGGER caps_log_no_update BEFORE UPDATE ON caps_log
BEGIN SELECT RAISE(ABORT, 'caps_log is append-only'); END;
CREATE TRIGGER caps_log_no_delete BEFORE DELETE ON caps_log
BEGIN SELECT RAISE(ABORT, 'caps_log is append-only'); END;

-- A row is one token. An agent that is revoked and added again has two.
CREATE TABLE agents (
  token_id INTEGER PRIMARY KEY,
  name TEXT NOT NULL COLLATE NOCASE,
  token_hash TEXT NOT NULL UNIQUE,
  clamp_output INTEGER NOT NULL,
  top_up_wait_seconds INTEGER NOT NULL,
  added_at INTEGER NOT NULL,
  revoked_at INTEGER
) STRICT;
CREATE INDEX agents_by_name ON agents (name);

CREATE TABLE plans (
  id TEXT PRIMARY KEY,
  nonce_hash TEXT NOT NULL,
  rendered_by TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  used INTEGER NOT NULL DEFAULT 0,
  json TEXT NOT NULL
) STRICT;

-- Counts the plans that have changed each subject, so that a change and its undoing still void an earlier plan.
CREATE TABLE plan_subjects (subject TEXT PRIMARY KEY, revision INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE pin_tries (
  source TEXT PRIMARY KEY,
  wrong_in_a_row INTEGER NOT NULL,
  locked_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE alerts (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  raised_at INTEGER NOT NULL,
  lane TEXT NOT NULL,
  json TEXT NOT NULL
) STRICT;

CREATE INDEX alerts_by_lane ON alerts (lane, id);

CREATE TABLE alert_cursors (
  channel TEXT NOT NULL,
  lane TEXT NOT NULL,
  delivered_id INTEGER NOT NULL,
  PRIMARY KEY (channel, lane)
) STRICT, WITHOUT ROWID;

CREATE TABLE latches (
  key TEXT PRIMARY KEY,
  state TEXT NOT NULL,
  fired_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE chat_state (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE chat_seen (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL) STRICT;

CREATE TABLE chat_buttons (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL) STRICT;

-- The record is the json. The other columns are derived from it, to be searched.
CREATE TABLE flows (
  id INTEGER PRIMARY KEY,
  controller_id TEXT NOT NULL,
  owner_key TEXT NOT NULL,
  idempotency_key TEXT NOT NULL,
  -- The kind of wait while it waits, and else the status.
  state TEXT NOT NULL,
  -- Which limit it runs against, and from when. NULL for initiatives and ended flows.
  timer TEXT,
  timer_at INTEGER,
  -- What a reply or callback must match.
  address TEXT,
  json TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX flows_by_key ON flows (controller_id, owner_key, idempotency_key);
CREATE INDEX flows_by_owner ON flows (owner_key);
CREATE INDEX flows_by_state ON flows (state);
CREATE INDEX flows_by_controller ON flows (controller_id, state);
CREATE INDEX flows_by_timer ON flows (timer, timer_at) WHERE timer IS NOT NULL;
CREATE INDEX flows_by_address ON flows (address, controller_id) WHERE address IS NOT NULL;

-- The addresses of callback waits that are over, which can never be used again.
CREATE TABLE spent_correlations (
  controller_id TEXT NOT NULL,
  address TEXT NOT NULL,
  flow_id TEXT NOT NULL,
  -- 0 if the flow ended without being resumed.
  consumed INTEGER NOT NULL,
  PRIMARY KEY (controller_id, address)
) STRICT, WITHOUT ROWID;

CREATE TABLE flow_events (
  seq INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  flow_id TEXT NOT NULL,
  revision INTEGER NOT NULL,
  current_step TEXT,
  from_status TEXT,
  to_status TEXT NOT NULL,
  wait_kind TEXT,
  controller_id TEXT NOT NULL,
  op TEXT NOT NULL
) STRICT;
CREATE INDEX flow_events_by_controller ON flow_events (controller_id);
CREATE INDEX flow_events_by_flow ON flow_events (flow_id);

CREATE TRIGGER flow_events_no_update BEFORE UPDATE ON flow_events
BEGIN SELECT RAISE(ABORT, 'flow_events is append-only'); END;
CREATE TRIGGER flow_events_no_delete BEFORE DELETE ON flow_events
BEGIN SELECT RAISE(ABORT, 'flow_events is append-only'); END;

-- The ledger, added up by when its calls were admitted. It holds every booking up to the cursor.
CREATE TABLE spend_rollups (
  -- See LAYER. Flows are many, so only a report that names them reads their rows.
  layer INTEGER NOT NULL,
  span_ms INTEGER NOT NULL,
  starts_at INTEGER NOT NULL,
  door TEXT NOT NULL,
  model_id TEXT NOT NULL,
  agent TEXT NOT NULL,
  -- '' where the call has none, as is flow_id.
  key_ref TEXT NOT NULL,
  flow_id TEXT NOT NULL,
  calls INTEGER NOT NULL,
  cost_nanos INTEGER NOT NULL,
  estimated_nanos INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  cached_input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_saving_nanos INTEGER NOT NULL,
  -- Where in the ledger these calls lie, which spares the gate an index on their time.
  first_call_id INTEGER NOT NULL,
  last_call_id INTEGER NOT NULL,
  PRIMARY KEY (layer, span_ms, starts_at, door, model_id, agent, key_ref, flow_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE rollup_cursor (booking_id INTEGER NOT NULL) STRICT;
INSERT INTO rollup_cursor VALUES (0);

-- The last good reading of each feed, and of an imported file of each format.
CREATE TABLE price_lists (source TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

CREATE TABLE reconciliations (account TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
`;
