// The whole of format 2, the first that runs on PostgreSQL. The SQLite migrations describe the columns. An SQLite index
// ends with the row's id, so the indexes here name it.

/** Text compares and sorts by bytes, as in SQLite, whatever the locale of the database. */
const TEXT = 'text COLLATE "C"';

const APPEND_ONLY_TABLES = ["calls", "bookings", "price_points", "caps_log", "flow_events"];

/** Small tables that are rewritten up to hundreds of times a second. */
const HOT_TABLES = [
  "change_feed",
  "totals",
  "open_holds",
  "lease",
  "workers",
  "stored_values",
  "signatures",
  "flow_storage",
  "spend_rates",
  "cache_stats",
  "flow_counts",
  "rate_limits",
  "alerts",
  "alert_cursors",
  "rollup_cursor",
  "tag_cursor",
];

// Half-empty pages let an update stay on its page. Truncation is off, since it takes a lock that stalls every write.
const HOT_TABLE_SETTINGS = `fillfactor = 50, vacuum_truncate = false, autovacuum_vacuum_cost_delay = 0,
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200`;

const TAG_MEASURE_COLUMNS = `calls bigint NOT NULL,
  cost_nanos bigint NOT NULL,
  estimated_nanos bigint NOT NULL,
  input_tokens bigint NOT NULL,
  cached_input_tokens bigint NOT NULL,
  output_tokens bigint NOT NULL,
  cache_saving_nanos bigint NOT NULL,
  cache_write_tokens bigint NOT NULL,
  unitemized_calls bigint NOT NULL`;

export const POSTGRES_FORMAT_2_SCHEMA = `
CREATE TABLE format_version (version bigint NOT NULL);
INSERT INTO format_version VALUES (0);

CREATE TABLE change_feed (version bigint PRIMARY KEY, commit_id ${TEXT} NOT NULL, json ${TEXT});
INSERT INTO change_feed VALUES (0, '', NULL);

CREATE TABLE stored_values (name ${TEXT} PRIMARY KEY, json ${TEXT} NOT NULL);
INSERT INTO stored_values VALUES ('database-id', to_json(gen_random_uuid()));

CREATE TABLE job_runs (
  name ${TEXT} PRIMARY KEY,
  schedule ${TEXT} NOT NULL,
  due_at bigint NOT NULL,
  last_run_at bigint,
  last_error ${TEXT},
  failures_in_a_row bigint NOT NULL DEFAULT 0
);

CREATE TABLE lease (
  id bigint PRIMARY KEY CHECK (id = 1),
  epoch bigint NOT NULL,
  beat bigint NOT NULL,
  pid bigint,
  pid_space ${TEXT},
  url ${TEXT}
);
INSERT INTO lease (id, epoch, beat) VALUES (1, 0, 0);

CREATE TABLE workers (
  id ${TEXT} PRIMARY KEY,
  pid bigint NOT NULL,
  pid_space ${TEXT} NOT NULL,
  host_name ${TEXT} NOT NULL,
  version ${TEXT} NOT NULL,
  state ${TEXT} NOT NULL,
  url ${TEXT},
  heartbeat_count bigint NOT NULL,
  heartbeat_at bigint NOT NULL,
  json ${TEXT} NOT NULL
);

CREATE TABLE spend_rates (
  agent ${TEXT} NOT NULL,
  slot bigint NOT NULL,
  minute bigint NOT NULL,
  booked_nanos bigint NOT NULL,
  PRIMARY KEY (agent, slot)
);

CREATE TABLE call_subtotals (
  starts_at bigint NOT NULL,
  kind ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  door ${TEXT} NOT NULL,
  model_id ${TEXT} NOT NULL,
  calls bigint NOT NULL,
  cost_nanos bigint NOT NULL,
  input_tokens bigint NOT NULL,
  cached_input_tokens bigint NOT NULL,
  cache_write_tokens bigint NOT NULL,
  output_tokens bigint NOT NULL,
  PRIMARY KEY (starts_at, kind, agent, door, model_id)
);

CREATE TABLE cache_stats (
  agent ${TEXT} NOT NULL,
  door ${TEXT} NOT NULL,
  model_id ${TEXT} NOT NULL,
  last_booked_at bigint NOT NULL,
  warm_at bigint NOT NULL,
  hit_count double precision NOT NULL,
  isolated_miss_count double precision NOT NULL,
  usual_input_tokens double precision NOT NULL,
  usual_cached_tokens double precision NOT NULL,
  usual_cost_nanos bigint NOT NULL,
  miss_count bigint NOT NULL,
  miss_cost_nanos bigint NOT NULL,
  miss_sessions ${TEXT} NOT NULL,
  PRIMARY KEY (agent, door, model_id)
);

CREATE TABLE calls (
  id bigint PRIMARY KEY,
  admitted_at bigint NOT NULL,
  door ${TEXT} NOT NULL,
  model_id ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  key_ref ${TEXT},
  flow_id ${TEXT},
  price_id bigint,
  stale_markup ${TEXT},
  hold_nanos bigint NOT NULL,
  input_tokens bigint NOT NULL,
  max_output_tokens bigint NOT NULL,
  token_id bigint,
  reserve_id ${TEXT},
  nonce bigint,
  tags ${TEXT},
  child_token_id ${TEXT},
  step_name ${TEXT}
);
CREATE INDEX calls_by_agent ON calls (agent, id);
CREATE UNIQUE INDEX calls_by_reserve_id ON calls (reserve_id, token_id, coalesce(child_token_id, ''))
WHERE reserve_id IS NOT NULL;

CREATE TABLE bookings (
  id bigint PRIMARY KEY,
  call_id bigint NOT NULL,
  kind ${TEXT} NOT NULL,
  booked_at bigint NOT NULL,
  cost_nanos bigint NOT NULL,
  estimated bigint NOT NULL,
  input_tokens bigint NOT NULL,
  cached_input_tokens bigint NOT NULL,
  output_tokens bigint NOT NULL,
  cache_saving_nanos bigint NOT NULL,
  provider_id ${TEXT},
  http_status bigint,
  duration_ms bigint,
  cache_write_tokens bigint,
  usage ${TEXT},
  pricing ${TEXT}
);
CREATE INDEX bookings_by_call ON bookings (call_id, id);

CREATE TABLE open_holds (
  call_id bigint PRIMARY KEY,
  expires_at bigint NOT NULL,
  extension_nanos bigint NOT NULL DEFAULT 0,
  margin_nanos bigint NOT NULL DEFAULT 0,
  trial_signature ${TEXT},
  trial_group ${TEXT},
  owner_id ${TEXT}
);

CREATE TABLE totals (
  scope ${TEXT} NOT NULL,
  "window" ${TEXT} NOT NULL,
  serial bigint NOT NULL,
  booked_nanos bigint NOT NULL,
  held_nanos bigint NOT NULL,
  PRIMARY KEY (scope, "window")
);

CREATE TABLE tag_counters (
  id bigint PRIMARY KEY,
  tag_key ${TEXT} NOT NULL,
  "window" ${TEXT} NOT NULL,
  state ${TEXT} NOT NULL,
  created_at bigint NOT NULL
);

CREATE TABLE tag_totals (
  counter_id bigint NOT NULL,
  value ${TEXT} NOT NULL,
  serial bigint NOT NULL,
  booked_nanos bigint NOT NULL,
  held_nanos bigint NOT NULL,
  PRIMARY KEY (counter_id, value)
);
CREATE INDEX tag_totals_by_amount ON tag_totals (counter_id, serial, booked_nanos);

CREATE TABLE caps (
  scope ${TEXT} NOT NULL,
  "window" ${TEXT} NOT NULL,
  cap_nanos bigint NOT NULL,
  top_up_nanos bigint NOT NULL DEFAULT 0,
  top_up_serial bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (scope, "window")
);

CREATE TABLE freezes (
  scope ${TEXT} PRIMARY KEY,
  frozen_at bigint NOT NULL,
  actor ${TEXT} NOT NULL,
  reason ${TEXT},
  log_id bigint NOT NULL
);

CREATE TABLE caps_log (
  id bigint PRIMARY KEY,
  at bigint NOT NULL,
  actor ${TEXT} NOT NULL,
  action ${TEXT} NOT NULL,
  text ${TEXT} NOT NULL
);

CREATE TABLE doors (name ${TEXT} PRIMARY KEY, json ${TEXT} NOT NULL);

CREATE TABLE price_points (
  id bigint PRIMARY KEY,
  door ${TEXT} NOT NULL,
  approved_at bigint NOT NULL,
  json ${TEXT} NOT NULL
);

CREATE TABLE current_prices (
  door ${TEXT} NOT NULL,
  model_key ${TEXT} NOT NULL,
  price_id bigint NOT NULL,
  as_of bigint NOT NULL,
  follows_feed bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (door, model_key)
);

CREATE TABLE signatures (
  signature ${TEXT} PRIMARY KEY,
  verified bigint NOT NULL,
  updated_at bigint NOT NULL,
  exceeded_at bigint NOT NULL,
  excess_input_tokens bigint NOT NULL,
  excess_output_tokens bigint NOT NULL,
  rate_multiplier double precision NOT NULL,
  excess_fee_nanos bigint NOT NULL
);

CREATE TABLE stored_items (
  id ${TEXT} PRIMARY KEY,
  agent ${TEXT} NOT NULL,
  call_id bigint NOT NULL,
  token_count bigint NOT NULL,
  expires_at bigint NOT NULL
);
CREATE INDEX stored_items_by_expiry ON stored_items (expires_at);

CREATE TABLE agents (
  token_id bigint PRIMARY KEY,
  name ${TEXT} NOT NULL,
  token_hash ${TEXT} NOT NULL UNIQUE,
  clamp_output bigint NOT NULL,
  top_up_wait_seconds bigint NOT NULL,
  added_at bigint NOT NULL,
  revoked_at bigint,
  allowed_models ${TEXT},
  original_token_id bigint,
  expires_at bigint,
  last_used_at bigint,
  tags ${TEXT},
  keep_output_limit bigint NOT NULL DEFAULT 0
);
CREATE INDEX agents_by_name ON agents (lower(name));

CREATE TABLE child_tokens (
  token_hash ${TEXT} PRIMARY KEY,
  id ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  tags ${TEXT},
  created_at bigint NOT NULL,
  expires_at bigint NOT NULL
);

CREATE TABLE activity (
  type ${TEXT} NOT NULL,
  at bigint NOT NULL,
  key ${TEXT} NOT NULL,
  kind ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  door ${TEXT} NOT NULL,
  text ${TEXT} NOT NULL,
  urgent bigint NOT NULL,
  event_count bigint NOT NULL,
  PRIMARY KEY (type, at, key)
);
CREATE INDEX activity_by_kind ON activity (kind, type, at, key);
CREATE INDEX activity_by_agent ON activity (agent, type, at, key);
CREATE INDEX activity_by_door ON activity (door, type, at, key);

CREATE TABLE dashboard_tokens (
  token_hash ${TEXT} PRIMARY KEY,
  kind ${TEXT} NOT NULL,
  role ${TEXT} NOT NULL,
  expires_at bigint NOT NULL
);

CREATE TABLE plans (
  id ${TEXT} PRIMARY KEY,
  nonce_hash ${TEXT} NOT NULL,
  rendered_by ${TEXT} NOT NULL,
  expires_at bigint NOT NULL,
  used bigint NOT NULL DEFAULT 0,
  json ${TEXT} NOT NULL,
  serial bigint NOT NULL DEFAULT 0
);

CREATE TABLE plan_subjects (subject ${TEXT} PRIMARY KEY, revision bigint NOT NULL);

CREATE TABLE pin_tries (source ${TEXT} PRIMARY KEY, wrong_in_a_row bigint NOT NULL, locked_until bigint NOT NULL);

CREATE TABLE alerts (
  id bigint PRIMARY KEY,
  raised_at bigint NOT NULL,
  lane ${TEXT} NOT NULL,
  json ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL DEFAULT ''
);
CREATE INDEX alerts_by_queue ON alerts (lane, agent, id);

CREATE TABLE alert_cursors (
  channel ${TEXT} NOT NULL,
  lane ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  delivered_id bigint NOT NULL,
  PRIMARY KEY (channel, lane, agent)
);

CREATE TABLE latches (key ${TEXT} PRIMARY KEY, state ${TEXT} NOT NULL, fired_at bigint NOT NULL);

CREATE TABLE chat_state (name ${TEXT} PRIMARY KEY, json ${TEXT} NOT NULL);

CREATE TABLE chat_seen (id bigint PRIMARY KEY, key ${TEXT} NOT NULL UNIQUE, value ${TEXT} NOT NULL);

CREATE TABLE chat_buttons (id bigint PRIMARY KEY, key ${TEXT} NOT NULL UNIQUE, value ${TEXT} NOT NULL);

CREATE TABLE flows (
  id bigint PRIMARY KEY,
  controller_id ${TEXT} NOT NULL,
  owner_key ${TEXT} NOT NULL,
  idempotency_key ${TEXT} NOT NULL,
  state ${TEXT} NOT NULL,
  timer ${TEXT},
  timer_at bigint,
  address ${TEXT},
  json ${TEXT} NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE UNIQUE INDEX flows_by_key ON flows (controller_id, owner_key, idempotency_key);
CREATE INDEX flows_by_owner ON flows (owner_key, id);
CREATE INDEX flows_by_state ON flows (state, id);
CREATE INDEX flows_by_controller ON flows (controller_id, state, id);
CREATE INDEX flows_by_timer ON flows (timer, timer_at, id) WHERE timer IS NOT NULL;
CREATE INDEX flows_by_address ON flows (address, controller_id, id) WHERE address IS NOT NULL;

CREATE TABLE flow_steps (
  flow_row_id bigint NOT NULL,
  name ${TEXT} NOT NULL,
  step_index bigint NOT NULL,
  kind ${TEXT} NOT NULL,
  status ${TEXT} NOT NULL,
  attempts bigint NOT NULL,
  duration_ms bigint NOT NULL,
  ended_at bigint NOT NULL,
  byte_count bigint NOT NULL,
  json ${TEXT},
  PRIMARY KEY (flow_row_id, name)
);
CREATE INDEX flow_steps_in_order ON flow_steps (flow_row_id, step_index, name);
CREATE INDEX calls_of_steps ON calls (flow_id, id) WHERE step_name IS NOT NULL;

CREATE TABLE flow_runners (
  flow_row_id bigint PRIMARY KEY,
  runner_id ${TEXT} NOT NULL,
  heartbeat_count bigint NOT NULL,
  lease_ms bigint NOT NULL,
  pid bigint NOT NULL,
  pid_space ${TEXT} NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE review_details (
  flow_row_id bigint PRIMARY KEY,
  json ${TEXT} NOT NULL
);

CREATE TABLE spent_correlations (
  controller_id ${TEXT} NOT NULL,
  address ${TEXT} NOT NULL,
  flow_id ${TEXT} NOT NULL,
  consumed bigint NOT NULL,
  PRIMARY KEY (controller_id, address)
);

CREATE INDEX spent_correlations_by_address ON spent_correlations (address);

CREATE TABLE flow_events (
  seq bigint PRIMARY KEY,
  at bigint NOT NULL,
  flow_id ${TEXT} NOT NULL,
  revision bigint NOT NULL,
  current_step ${TEXT},
  from_status ${TEXT},
  to_status ${TEXT} NOT NULL,
  wait_kind ${TEXT},
  controller_id ${TEXT} NOT NULL,
  op ${TEXT} NOT NULL
);
CREATE INDEX flow_events_by_controller ON flow_events (controller_id, seq);
CREATE INDEX flow_events_by_flow ON flow_events (flow_id, seq);

CREATE TABLE flow_storage (controller_id ${TEXT} PRIMARY KEY, byte_count bigint NOT NULL);

CREATE TABLE flow_counts (
  controller_id ${TEXT} NOT NULL,
  timer ${TEXT} NOT NULL,
  flow_count bigint NOT NULL,
  PRIMARY KEY (controller_id, timer)
);

CREATE TABLE rate_limits (key ${TEXT} PRIMARY KEY, json ${TEXT} NOT NULL);

CREATE TABLE spend_rollups (
  layer bigint NOT NULL,
  span_ms bigint NOT NULL,
  starts_at bigint NOT NULL,
  door ${TEXT} NOT NULL,
  model_id ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  key_ref ${TEXT} NOT NULL,
  flow_id ${TEXT} NOT NULL,
  calls bigint NOT NULL,
  cost_nanos bigint NOT NULL,
  estimated_nanos bigint NOT NULL,
  input_tokens bigint NOT NULL,
  cached_input_tokens bigint NOT NULL,
  output_tokens bigint NOT NULL,
  cache_saving_nanos bigint NOT NULL,
  first_call_id bigint NOT NULL,
  last_call_id bigint NOT NULL,
  cache_write_tokens bigint NOT NULL DEFAULT 0,
  unitemized_calls bigint NOT NULL DEFAULT 0,
  max_cost_nanos bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (layer, span_ms, starts_at, door, model_id, agent, key_ref, flow_id)
);

CREATE TABLE rollup_cursor (booking_id bigint PRIMARY KEY);
INSERT INTO rollup_cursor VALUES (0);

CREATE TABLE tag_rollups (
  segment_id bigint NOT NULL,
  tag_key ${TEXT} NOT NULL,
  tag_value ${TEXT} NOT NULL,
  row_index bigint NOT NULL,
  starts_at bigint NOT NULL,
  door ${TEXT} NOT NULL,
  model_id ${TEXT} NOT NULL,
  agent ${TEXT} NOT NULL,
  key_ref ${TEXT} NOT NULL,
  ${TAG_MEASURE_COLUMNS},
  first_call_id bigint NOT NULL,
  last_call_id bigint NOT NULL,
  max_cost_nanos bigint NOT NULL,
  PRIMARY KEY (segment_id, tag_key, tag_value, row_index)
);

CREATE TABLE tag_segments (id bigint PRIMARY KEY, first_starts_at bigint NOT NULL, last_starts_at bigint NOT NULL);

CREATE TABLE tag_months (
  starts_at bigint NOT NULL,
  tag_key ${TEXT} NOT NULL,
  tag_value ${TEXT} NOT NULL,
  ${TAG_MEASURE_COLUMNS},
  PRIMARY KEY (starts_at, tag_key, tag_value)
);

CREATE TABLE tag_cursor (id bigint PRIMARY KEY, booking_id bigint NOT NULL, merged_segment_id bigint NOT NULL);
INSERT INTO tag_cursor VALUES (1, 0, 0);

CREATE TABLE price_lists (source ${TEXT} PRIMARY KEY, json ${TEXT} NOT NULL);

CREATE TABLE reconciliations (account ${TEXT} PRIMARY KEY, json ${TEXT} NOT NULL);

CREATE OR REPLACE FUNCTION reject_change() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE EXCEPTION '% is append-only', TG_TABLE_NAME; END $$;
${APPEND_ONLY_TABLES.map(
  (table) =>
    `CREATE TRIGGER ${table}_append_only BEFORE UPDATE OR DELETE ON ${table} FOR EACH ROW EXECUTE FUNCTION reject_change();`,
).join("\n")}

${HOT_TABLES.map((table) => `ALTER TABLE ${table} SET (${HOT_TABLE_SETTINGS});`).join("\n")}
`;
