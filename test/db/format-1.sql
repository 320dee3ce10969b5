-- A database of format 1, with every kind of record. It never changes.
PRAGMA user_version = 1;

CREATE TABLE stored_values (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO stored_values VALUES ('account-tiers', '{"openai":{"service":["priority"]}}');
INSERT INTO stored_values VALUES ('calendar', '{"zone":"Europe/Berlin","windows":[{"name":"hourly","serial":2,"firstCallId":2,"startsAt":1719849600000,"resetsAt":1719853200000},{"name":"daily","serial":1,"firstCallId":1,"startsAt":1719784800000,"resetsAt":1719871200000},{"name":"monthly","serial":1,"firstCallId":1,"startsAt":1719784800000,"resetsAt":1722463200000},{"name":"lifetime","serial":1,"firstCallId":1,"startsAt":1719824400000,"resetsAt":null}]}');
INSERT INTO stored_values VALUES ('digest', '["2024-07-01"]');
INSERT INTO stored_values VALUES ('last-backup', '{"file":"/home/operator/.purser/backups/purser-20240701T162200Z.db","history":"11,15,4,9,50"}');
INSERT INTO stored_values VALUES ('pace', '[["scout",[[28664166,"5700328000"],[28664182,"210000000"]]]]');
INSERT INTO stored_values VALUES ('pin', '{"salt":"LaXH7N3TZSS8N5w3pIOzog==","hash":"7xO+HZAmsky63H1VKcXH7O2PkhkMMZXGQjPDMIV0ejA="}');
INSERT INTO stored_values VALUES ('price-drift', '{"openai m":"FrqCkluc1ho5"}');

CREATE TABLE job_runs (
  name TEXT PRIMARY KEY,
  schedule TEXT NOT NULL,
  due_at INTEGER NOT NULL,
  last_run_at INTEGER,
  last_error TEXT,
  failures_in_a_row INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
INSERT INTO job_runs VALUES ('backup', '30 4 * * * Europe/Berlin', 1719887400000, 1719850920250, NULL, 0);
INSERT INTO job_runs VALUES ('digest', '0 9 * * * Europe/Berlin', 1719903600000, 1719850920250, NULL, 0);
INSERT INTO job_runs VALUES ('dueWake', '* * * * * Europe/Berlin', 1719850980000, 1719850927500, NULL, 0);
INSERT INTO job_runs VALUES ('maintenanceSweep', '0 * * * * Europe/Berlin', 1719853200000, 1719849960250, NULL, 0);
INSERT INTO job_runs VALUES ('priceRefresh', '30 8 * * * Europe/Berlin', 1719901800000, 1719850920250, NULL, 0);
INSERT INTO job_runs VALUES ('reconcile', '20 */6 * * * Europe/Berlin', 1719872400000, 1719850920250, NULL, 0);
INSERT INTO job_runs VALUES ('reserveExpiry', '* * * * * Europe/Berlin', 1719850980000, 1719850927500, NULL, 0);
INSERT INTO job_runs VALUES ('stalePrice', '0 * * * * Europe/Berlin', 1719853200000, 1719850927500, NULL, 0);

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
INSERT INTO lease VALUES (1, 2, 33, NULL, 'test-machine pid:[4026531836]', 'http://127.0.0.1:39443');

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
INSERT INTO calls VALUES (1, 1719824400250, 'openai', 'm', 'gone', 'openai', NULL, 1, NULL, 50000000, 0, 5000, 2, NULL);
INSERT INTO calls VALUES (2, 1719849960250, 'openai', 'm', 'scout', 'openai', 'f3-060e960cb235', 1, NULL, 250000000, 0, 25000, 1, NULL);
INSERT INTO calls VALUES (3, 1719849960250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 5000000000, 0, 500000, 1, 'settled');
INSERT INTO calls VALUES (4, 1719849960250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 100000000, 0, 10000, 1, 'released');
INSERT INTO calls VALUES (5, 1719849960250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 200000000, 0, 20000, 1, 'expired');
INSERT INTO calls VALUES (6, 1719849960250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 200000000, 0, 20000, 1, 'late');
INSERT INTO calls VALUES (7, 1719849960250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 300000000, 0, 30000, 1, 'corrected');
INSERT INTO calls VALUES (8, 1719849960250, 'openai', 'old', 'scout', 'openai', NULL, 2, 'null', 50000000, 0, 10000, 1, 'stale');
INSERT INTO calls VALUES (9, 1719849960250, 'local', 'm', 'scout', NULL, NULL, NULL, NULL, 0, 0, 10000, 1, 'free');
INSERT INTO calls VALUES (10, 1719849960250, 'anthropic', 'm', 'scout', 'anthropic', NULL, 3, NULL, 100000000, 0, 10000, 1, NULL);
INSERT INTO calls VALUES (11, 1719849960250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 3044000, 2044, 100, NULL, NULL);
INSERT INTO calls VALUES (12, 1719850927250, 'openai', 'm', 'scout', 'openai', NULL, 1, NULL, 400000000, 0, 40000, 1, 'open');
CREATE INDEX calls_by_agent ON calls (agent);
CREATE UNIQUE INDEX calls_by_reserve_id ON calls (reserve_id, token_id) WHERE reserve_id IS NOT NULL;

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
INSERT INTO bookings VALUES (1, 1, 'settled', 1719824400250, 50000000, 0, 0, 0, 5000, 0, NULL);
INSERT INTO bookings VALUES (2, 2, 'settled', 1719849960250, 250000000, 0, 0, 0, 25000, 0, NULL);
INSERT INTO bookings VALUES (3, 3, 'settled', 1719849960250, 5000000000, 0, 0, 0, 500000, 0, NULL);
INSERT INTO bookings VALUES (4, 4, 'released', 1719849960250, 0, 0, 0, 0, 0, 0, NULL);
INSERT INTO bookings VALUES (5, 7, 'settled', 1719849960250, 300000000, 0, 0, 0, 30000, 0, NULL);
INSERT INTO bookings VALUES (6, 7, 'reversal', 1719849960250, -300000000, 0, 0, 0, -30000, 0, NULL);
INSERT INTO bookings VALUES (7, 7, 'corrected', 1719849960250, 150000000, 0, 0, 0, 30000, 0, NULL);
INSERT INTO bookings VALUES (8, 8, 'settled', 1719849960250, 50000000, 1, 0, 0, 10000, 0, NULL);
INSERT INTO bookings VALUES (9, 9, 'settled', 1719849960250, 0, 0, 0, 0, 10000, 0, NULL);
INSERT INTO bookings VALUES (10, 10, 'settled', 1719849960250, 100000000, 0, 0, 0, 10000, 0, NULL);
INSERT INTO bookings VALUES (11, 11, 'settled', 1719849960250, 328000, 0, 100, 40, 10, 72000, NULL);
INSERT INTO bookings VALUES (12, 5, 'expired', 1719850920250, 200000000, 1, 0, 0, 20000, 0, NULL);
INSERT INTO bookings VALUES (13, 6, 'expired', 1719850920250, 200000000, 1, 0, 0, 20000, 0, NULL);
INSERT INTO bookings VALUES (14, 6, 'reversal', 1719850920250, -200000000, 1, 0, 0, -20000, 0, NULL);
INSERT INTO bookings VALUES (15, 6, 'settled', 1719850920250, 10000000, 0, 0, 0, 1000, 0, NULL);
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
INSERT INTO open_holds VALUES (12, 1719851827250);

CREATE TABLE totals (
  scope TEXT NOT NULL,
  window TEXT NOT NULL,
  serial INTEGER NOT NULL,
  booked_nanos INTEGER NOT NULL,
  held_nanos INTEGER NOT NULL,
  PRIMARY KEY (scope, window)
) STRICT, WITHOUT ROWID;
INSERT INTO totals VALUES ('agent:gone', 'daily', 1, 50000000, 0);
INSERT INTO totals VALUES ('agent:gone', 'hourly', 1, 50000000, 0);
INSERT INTO totals VALUES ('agent:gone', 'lifetime', 1, 50000000, 0);
INSERT INTO totals VALUES ('agent:gone', 'monthly', 1, 50000000, 0);
INSERT INTO totals VALUES ('agent:scout', 'daily', 1, 5760328000, 400000000);
INSERT INTO totals VALUES ('agent:scout', 'hourly', 2, 5760328000, 400000000);
INSERT INTO totals VALUES ('agent:scout', 'lifetime', 1, 5760328000, 400000000);
INSERT INTO totals VALUES ('agent:scout', 'monthly', 1, 5760328000, 400000000);
INSERT INTO totals VALUES ('all', 'daily', 1, 5810328000, 400000000);
INSERT INTO totals VALUES ('all', 'hourly', 2, 5760328000, 400000000);
INSERT INTO totals VALUES ('all', 'lifetime', 1, 5810328000, 400000000);
INSERT INTO totals VALUES ('all', 'monthly', 1, 5810328000, 400000000);
INSERT INTO totals VALUES ('flow:f3-060e960cb235', 'daily', 1, 250000000, 0);
INSERT INTO totals VALUES ('flow:f3-060e960cb235', 'hourly', 2, 250000000, 0);
INSERT INTO totals VALUES ('flow:f3-060e960cb235', 'lifetime', 1, 250000000, 0);
INSERT INTO totals VALUES ('flow:f3-060e960cb235', 'monthly', 1, 250000000, 0);
INSERT INTO totals VALUES ('key:anthropic', 'daily', 1, 100000000, 0);
INSERT INTO totals VALUES ('key:anthropic', 'hourly', 2, 100000000, 0);
INSERT INTO totals VALUES ('key:anthropic', 'lifetime', 1, 100000000, 0);
INSERT INTO totals VALUES ('key:anthropic', 'monthly', 1, 100000000, 0);
INSERT INTO totals VALUES ('key:openai', 'daily', 1, 5710328000, 400000000);
INSERT INTO totals VALUES ('key:openai', 'hourly', 2, 5660328000, 400000000);
INSERT INTO totals VALUES ('key:openai', 'lifetime', 1, 5710328000, 400000000);
INSERT INTO totals VALUES ('key:openai', 'monthly', 1, 5710328000, 400000000);

CREATE TABLE caps (
  scope TEXT NOT NULL,
  window TEXT NOT NULL,
  cap_nanos INTEGER NOT NULL,
  -- Added to the cap while the window has this serial.
  top_up_nanos INTEGER NOT NULL DEFAULT 0,
  top_up_serial INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (scope, window)
) STRICT, WITHOUT ROWID;
INSERT INTO caps VALUES ('agent:scout', 'hourly', 9000000000, 0, 0);
INSERT INTO caps VALUES ('agent:scout', 'monthly', 50000000000, 0, 0);
INSERT INTO caps VALUES ('all', 'daily', 10000000000, 1810328000, 1);
INSERT INTO caps VALUES ('flow:f3-060e960cb235', 'lifetime', 2000000000, 0, 0);
INSERT INTO caps VALUES ('key:openai', 'lifetime', 500000000000, 0, 0);

CREATE TABLE freezes (
  scope TEXT PRIMARY KEY,
  frozen_at INTEGER NOT NULL,
  actor TEXT NOT NULL,
  reason TEXT,
  -- The caps log entry of the latest freeze, which an unfreeze plan must have seen.
  log_id INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO freezes VALUES ('key:anthropic', 1719850920500, 'telegram:4242', NULL, 10);

CREATE TABLE doors (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO doors VALUES ('anthropic', '{"live":true,"free":false,"keyRef":"anthropic","machineId":"test-machine","toolAllowanceUsd":0.5,"freshnessSlaDays":45,"staleMode":"book-conservative","conservativeMax":null}');
INSERT INTO doors VALUES ('local', '{"live":true,"free":true,"keyRef":"local","machineId":"test-machine","toolAllowanceUsd":null,"freshnessSlaDays":45,"staleMode":"book-conservative","conservativeMax":null}');
INSERT INTO doors VALUES ('openai', '{"live":true,"free":false,"keyRef":"openai","machineId":"test-machine","toolAllowanceUsd":null,"freshnessSlaDays":45,"staleMode":"book-conservative","conservativeMax":null}');

CREATE TABLE price_points (
  id INTEGER PRIMARY KEY,
  door TEXT NOT NULL,
  approved_at INTEGER NOT NULL,
  json TEXT NOT NULL
) STRICT;
INSERT INTO price_points VALUES (1, 'openai', 1719824400000, '{"modelId":"m","inPerMtok":1,"outPerMtok":10,"cachedInPerMtok":0.1,"tiers":{"priority":2},"maxOutputTokens":900000,"asOf":1719824400000}');
INSERT INTO price_points VALUES (2, 'openai', 1719824400000, '{"modelId":"old","inPerMtok":2,"outPerMtok":4,"asOf":1704067200000}');
INSERT INTO price_points VALUES (3, 'anthropic', 1719824400000, '{"modelId":"m","inPerMtok":1,"outPerMtok":10,"cachedInPerMtok":0.1,"tiers":{"priority":2},"maxOutputTokens":900000,"asOf":1719824400000}');
INSERT INTO price_points VALUES (4, 'anthropic', 1719824400000, '{"modelId":"old","inPerMtok":2,"outPerMtok":4,"asOf":1704067200000}');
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
INSERT INTO current_prices VALUES ('anthropic', 'm', 3, 1719824400000);
INSERT INTO current_prices VALUES ('anthropic', 'old', 4, 1704067200000);
INSERT INTO current_prices VALUES ('openai', 'm', 1, 1719824400000);
INSERT INTO current_prices VALUES ('openai', 'old', 2, 1704067200000);

CREATE TABLE caps_log (
  id INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  actor TEXT NOT NULL,
  action TEXT NOT NULL,
  text TEXT NOT NULL
) STRICT;
INSERT INTO caps_log VALUES (1, 1719824400000, 'cli', 'pin-set', 'cli set the first PIN.');
INSERT INTO caps_log VALUES (2, 1719824400000, 'http', 'batch', 'Door openai, to http://127.0.0.1:39381
  live: no → yes
  key: openai (unchanged)
  machine that may spend: none → test-machine
Prices on openai, per million tokens
  m (new): in $1.00, out $10.00, cached $0.10, tiers priority ×2, max out 900000; as of 2024-07-01
  old (new): in $2.00, out $4.00; as of 2024-01-01
Door anthropic, to http://127.0.0.1:46673
  live: no → yes
  key: anthropic (unchanged)
  machine that may spend: none → test-machine
Prices on anthropic, per million tokens
  m (new): in $1.00, out $10.00, cached $0.10, tiers priority ×2, max out 900000; as of 2024-07-01
  old (new): in $2.00, out $4.00; as of 2024-01-01
Caps of all
  daily cap: none → $10.00');
INSERT INTO caps_log VALUES (3, 1719824400250, 'telegram:4242', 'pair', 'Telegram user 4242 was paired, in chat -1001234567890.');
INSERT INTO caps_log VALUES (4, 1719824400250, 'http', 'agent-add', 'Add agent scout, with a new token that can spend under the caps
  lower its output limits to fit a cap (clampOutput): no → yes
  wait at a cap for a top-up (topUpWaitSeconds): 0 s → 30 s');
INSERT INTO caps_log VALUES (5, 1719824400250, 'http', 'agent-add', 'Add agent gone, with a new token that can spend under the caps');
INSERT INTO caps_log VALUES (6, 1719824400250, 'admin', 'agent-revoke', '🔑 admin revoked the token of gone.');
INSERT INTO caps_log VALUES (7, 1719824400250, 'http', 'batch', 'Door local, to http://127.0.0.1:1
  live: no → yes
  free, so that it serves through caps and freezes: no → yes
  machine that may spend: none → test-machine
Door anthropic, to http://127.0.0.1:46673
  live: yes (unchanged)
  key: anthropic (unchanged)
  allowance for provider-side tools, per call: none → $0.50
Caps of agent:scout
  hourly cap: none → $9.00
  monthly cap: none → $50.00
Caps of key:openai
  lifetime cap: none → $500.00');
INSERT INTO caps_log VALUES (8, 1719849960250, 'http', 'correct', 'Correct corrected: scout''s call to "m" on openai, 1 Jul 18:06
  cost: $0.30 → $0.15
  reason: The invoice says so');
INSERT INTO caps_log VALUES (9, 1719850920250, 'http', 'top-up', 'Top up, to leave $6.00 of room
  daily cap of all: $10.00 → $11.810328, until it resets 2 Jul 00:00 (Europe/Berlin)
  Not raised: the $9.00 hourly cap of agent:scout, with $3.24 left.');
INSERT INTO caps_log VALUES (10, 1719850920500, 'telegram:4242', 'freeze', '🧊 telegram:4242 froze key:anthropic.
No new paid call is admitted there; calls in flight settle. Unfreezing takes the PIN.');
CREATE TRIGGER caps_log_no_update BEFORE UPDATE ON caps_log
BEGIN SELECT RAISE(ABORT, 'caps_log is append-only'); END;
CREATE TRIGGER caps_log_no_delete BEFORE DELETE ON caps_log
BEGIN SELECT RAISE(ABORT, 'caps_log is append-only'); END;

CREATE TABLE agents (
  token_id INTEGER PRIMARY KEY,
  name TEXT NOT NULL COLLATE NOCASE,
  token_hash TEXT NOT NULL UNIQUE,
  clamp_output INTEGER NOT NULL,
  top_up_wait_seconds INTEGER NOT NULL,
  added_at INTEGER NOT NULL,
  revoked_at INTEGER
) STRICT;
INSERT INTO agents VALUES (1, 'scout', 'E0Fccek8/affFO3SIhNQFiMSONxNcG70KLnRPY1EeE0=', 1, 30, 1719824400250, NULL);
INSERT INTO agents VALUES (2, 'gone', 'cqbIYgRt2gbFPbsMHZythv2/MKTLhzTW4CbJcs31ilQ=', 0, 0, 1719824400250, 1719824400250);
CREATE INDEX agents_by_name ON agents (name);

CREATE TABLE plans (
  id TEXT PRIMARY KEY,
  nonce_hash TEXT NOT NULL,
  rendered_by TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  used INTEGER NOT NULL DEFAULT 0,
  json TEXT NOT NULL
) STRICT;
INSERT INTO plans VALUES ('_-e7HTIkwab7', 'gfh5f+pg60NgD0j3FVCgdQ81Hk99MG7fetpm3ftgRVk=', 'admin', 1719850560250, 1, '{"action":"correct","steps":[{"action":"correct","reserveId":"corrected","costUsd":0.15,"reason":"The invoice says so"}],"basis":"pVxEQ4nhWEbuMnOihpoos5+hFYOsYWR9YKUx73iK7Vc="}');
INSERT INTO plans VALUES ('KvbylmkL_eBe', '9nEH3yGZfY+r7/nzIadkdFNtEfkbgR0X7gVS2qSzDw0=', 'admin', 1719851520250, 1, '{"action":"top-up","steps":[{"action":"top-up","amountUsd":6,"raises":[{"scope":"all","window":"daily","capNanos":"11810328000"}]}],"basis":"fX/6DEVsRGsJFxz4KzfMeuobSrGcvBfFzfCQuS3fUak="}');
INSERT INTO plans VALUES ('BSw44ySIcSUW', 'RAdwgLBy0ycmAnRchjpnP+qtvWLz8LmOcxTpj5ysrYI=', 'admin', 1719851527250, 0, '{"action":"caps-adjust","steps":[{"action":"caps-adjust","scope":"all","monthlyCapUsd":200}],"basis":"O12fPVLG4WYr0/rVOgoj123BNO+SAnf+8zjgCSpldHk="}');

CREATE TABLE plan_subjects (subject TEXT PRIMARY KEY, revision INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO plan_subjects VALUES ('agent gone', 1);
INSERT INTO plan_subjects VALUES ('agent scout', 1);
INSERT INTO plan_subjects VALUES ('cap agent:scout hourly', 1);
INSERT INTO plan_subjects VALUES ('cap agent:scout monthly', 1);
INSERT INTO plan_subjects VALUES ('cap all daily', 2);
INSERT INTO plan_subjects VALUES ('cap key:openai lifetime', 1);
INSERT INTO plan_subjects VALUES ('door anthropic', 2);
INSERT INTO plan_subjects VALUES ('door local', 1);
INSERT INTO plan_subjects VALUES ('door openai', 1);
INSERT INTO plan_subjects VALUES ('price anthropic m', 1);
INSERT INTO plan_subjects VALUES ('price anthropic old', 1);
INSERT INTO plan_subjects VALUES ('price openai m', 1);
INSERT INTO plan_subjects VALUES ('price openai old', 1);

CREATE TABLE pin_tries (
  source TEXT PRIMARY KEY,
  wrong_in_a_row INTEGER NOT NULL,
  locked_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO pin_tries VALUES ('http', 1, 0);

CREATE TABLE alerts (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  raised_at INTEGER NOT NULL,
  lane TEXT NOT NULL,
  json TEXT NOT NULL
) STRICT;
INSERT INTO alerts VALUES (22, 1719850927500, 'ordinary', '{"kind":"example","urgent":false,"text":"An alert that has not been delivered yet"}');
CREATE INDEX alerts_by_lane ON alerts (lane, id);

CREATE TABLE alert_cursors (
  channel TEXT NOT NULL,
  lane TEXT NOT NULL,
  delivered_id INTEGER NOT NULL,
  PRIMARY KEY (channel, lane)
) STRICT, WITHOUT ROWID;
INSERT INTO alert_cursors VALUES ('log', 'flows', 9);
INSERT INTO alert_cursors VALUES ('log', 'ordinary', 22);
INSERT INTO alert_cursors VALUES ('log', 'urgent', 21);
INSERT INTO alert_cursors VALUES ('telegram', 'flows', 9);
INSERT INTO alert_cursors VALUES ('telegram', 'ordinary', 20);
INSERT INTO alert_cursors VALUES ('telegram', 'urgent', 21);

CREATE TABLE latches (
  key TEXT PRIMARY KEY,
  state TEXT NOT NULL,
  fired_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO latches VALUES ('cap-50 agent:scout hourly', '2', 1719849960250);
INSERT INTO latches VALUES ('cap-refused agent:scout hourly', '2', 1719850920250);
INSERT INTO latches VALUES ('refused unknown-price
openai n', '', 1719850920250);
INSERT INTO latches VALUES ('runaway agent:scout', '', 1719849960250);
INSERT INTO latches VALUES ('stale-price anthropic', '', 1719824400000);
INSERT INTO latches VALUES ('stale-price openai', '', 1719824400000);

CREATE TABLE chat_state (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO chat_state VALUES ('mutedUntil', '1719854527500');
INSERT INTO chat_state VALUES ('pairedChatId', '-1001234567890');
INSERT INTO chat_state VALUES ('pairedUserId', '4242');
INSERT INTO chat_state VALUES ('topic', '{"chatId":-1001234567890,"topicId":4}');

CREATE TABLE chat_seen (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL) STRICT;
INSERT INTO chat_seen VALUES (1, 'message 123456 -1001234567890 2', '');
INSERT INTO chat_seen VALUES (2, 'message 123456 -1001234567890 11', '');
INSERT INTO chat_seen VALUES (3, 'message 123456 -1001234567890 18', '');

CREATE TABLE chat_buttons (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL) STRICT;
INSERT INTO chat_buttons VALUES (1, '34OOosAezUYvE8pJtDnd7i', '{"kind":"plan","request":{"action":"price-renew"}}');
INSERT INTO chat_buttons VALUES (2, '5Ozgz_cRKdtQJGJKl-Pw-J', '{"kind":"review","flowId":"f8-6cb2a960483e","waitInstanceId":"w73e34e107a25","approve":true}');
INSERT INTO chat_buttons VALUES (3, 'sf81pbMHQh_0xb5Ulk6d-B', '{"kind":"review","flowId":"f8-6cb2a960483e","waitInstanceId":"w73e34e107a25","approve":false}');
INSERT INTO chat_buttons VALUES (4, '-1fpHJ6YHaxIJtN46X5hEe', '{"kind":"freeze","scope":"agent:scout"}');
INSERT INTO chat_buttons VALUES (5, 'vy_YpCK0zGsgKU6O4-ZebL', '{"kind":"plan","request":{"action":"top-up","scope":"all","amountUsd":9}}');
INSERT INTO chat_buttons VALUES (6, 'GAd561-HOp_pwWKD11yaTk', '{"kind":"freeze","scope":"all"}');
INSERT INTO chat_buttons VALUES (7, 'CLZ3SvtfncXLWovSm983D5', '{"kind":"plan","request":{"action":"top-up","scope":"agent:scout","amountUsd":8}}');
INSERT INTO chat_buttons VALUES (8, 'hEnSyyAhvfVuRr_PbtcvJ7', '{"kind":"freeze","scope":"agent:scout"}');
INSERT INTO chat_buttons VALUES (9, '1W43bDRDmSMcFBC8RJPg4E', '{"kind":"plan","request":{"action":"top-up","amountUsd":8}}');
INSERT INTO chat_buttons VALUES (10, 'dWUyl3lkyOtdUcytIOAupg', '{"kind":"freeze","scope":"agent:scout"}');
INSERT INTO chat_buttons VALUES (11, 'r9TSfjaDzkYYjQIe8-adhG', '{"kind":"plan","request":{"action":"price-promote","door":"openai","modelIds":["n"]}}');
INSERT INTO chat_buttons VALUES (12, 'g2XuBKSPSpmweYNRj0c_Sz', '{"kind":"plan","request":{"action":"price-promote","door":"openai","modelIds":["m"]}}');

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
INSERT INTO flows VALUES (1, 'scout', 'owner', 'lost', 'lost', NULL, NULL, NULL, '{"flowId":"f1-66fa205664d7","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"lost","goal":"A lost flow","status":"lost","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":"Its controller sent no heartbeat for 6 hours.","cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719824400250,"updatedAt":1719849600250,"heartbeatAt":1719824400250,"endedAt":1719849600250,"lastRequestId":null,"eventSeq":3}');
INSERT INTO flows VALUES (2, 'scout', 'owner', 'queued', 'queued', 'queued', 1719849960250, NULL, '{"flowId":"f2-9fae21dafe9b","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"queued","goal":"A queued flow","status":"queued","revision":1,"currentStep":null,"stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":4}');
INSERT INTO flows VALUES (3, 'scout', 'owner', 'budgeted', 'running', 'running', 1719849960250, NULL, '{"flowId":"f3-060e960cb235","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"budgeted","goal":"A budgeted flow","status":"running","revision":2,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"on-terminal"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":6}');
INSERT INTO flows VALUES (4, 'scout', 'owner', 'succeeded', 'succeeded', NULL, NULL, NULL, '{"flowId":"f4-41c42610e77b","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"succeeded","goal":"A succeeded flow","status":"succeeded","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":{"answer":42},"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":1719849960250,"lastRequestId":null,"eventSeq":9}');
INSERT INTO flows VALUES (5, 'scout', 'owner', 'failed', 'failed', NULL, NULL, NULL, '{"flowId":"f5-6b6aad4bccb9","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"failed","goal":"A failed flow","status":"failed","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":"No luck","cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":1719849960250,"lastRequestId":null,"eventSeq":12}');
INSERT INTO flows VALUES (6, 'scout', 'owner', 'cancelled', 'cancelled', NULL, NULL, NULL, '{"flowId":"f6-438ebc09af45","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"cancelled","goal":"A cancelled flow","status":"cancelled","revision":4,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":1719849960250,"cancelRequestedBy":"agent:scout","createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":1719849960250,"lastRequestId":null,"eventSeq":16}');
INSERT INTO flows VALUES (7, 'scout', 'owner', 'scheduled-tick', 'scheduled-tick', 'scheduled-tick', 1719864000000, NULL, '{"flowId":"f7-6cddf72bab09","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"scheduled-tick","goal":"A scheduled-tick flow","status":"waiting","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":{"kind":"scheduled-tick","dueAt":1719864000000},"waitInstanceId":"wd9cf43d30e44","waitingSince":1719849960250,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":19}');
INSERT INTO flows VALUES (8, 'scout', 'owner', 'human-review', 'human-review', 'human-review', 1719849960250, NULL, '{"flowId":"f8-6cb2a960483e","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"human-review","goal":"A human-review flow","status":"waiting","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":{"kind":"human-review","question":"Ship it?"},"waitInstanceId":"w73e34e107a25","waitingSince":1719849960250,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":22}');
INSERT INTO flows VALUES (9, 'scout', 'owner', 'reply', 'reply', 'reply', 1719849960250, '["slack","T1","U1"]', '{"flowId":"f9-55676ce79d07","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"reply","goal":"A reply flow","status":"waiting","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":{"kind":"reply","channel":"slack","threadId":"T1","peer":"U1"},"waitInstanceId":"wf2ebe6247b75","waitingSince":1719849960250,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":25}');
INSERT INTO flows VALUES (10, 'scout', 'owner', 'external-call', 'external-call', 'external-call', 1719849960250, '38va9N2yt7GFtvVOBbXLonJk2xmkFzliiuABJ3L5TYI=', '{"flowId":"fa-e21049859b65","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"external-call","goal":"A external-call flow","status":"waiting","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":{"kind":"external-call","serviceId":"ci","correlationId":"an-open-correlation-id-0001"},"waitInstanceId":"w5c1950aafc35","waitingSince":1719849960250,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":28}');
INSERT INTO flows VALUES (11, 'scout', 'owner', 'cross-agent-callback', 'cross-agent-callback', 'cross-agent-callback', 1719849960250, 'A5CZKfAXnFj6tIgSMGP+/AiEmta2EB3mSm3oSBXaEoU=', '{"flowId":"fb-c8de90cd984b","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"cross-agent-callback","goal":"A cross-agent-callback flow","status":"waiting","revision":3,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":{"kind":"cross-agent-callback","threadId":"t","correlationId":"an-open-correlation-id-0002","expectedAgentId":"admin"},"waitInstanceId":"w1da40aff3e99","waitingSince":1719849960250,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":31}');
INSERT INTO flows VALUES (12, 'scout', 'owner', 'woken', 'running', 'running', 1719849960250, NULL, '{"flowId":"fc-ab316dcf1e90","controllerId":"scout","controllerInstanceId":null,"ownerKey":"owner","idempotencyKey":"woken","goal":"A woken flow","status":"running","revision":4,"currentStep":"work","stateJson":{"text":"naïve ☃ ''quoted''"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":{"kind":"external-call","waitInstanceId":"w29ee47f168e7","at":1719849960250,"step":"work","by":"admin","payload":{"passed":true}},"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":35}');
INSERT INTO flows VALUES (13, 'InitiativeTracker', 'initiative:active', 'initiative:active', 'human-review', NULL, NULL, NULL, '{"flowId":"fd-63dc432e6aa7","controllerId":"InitiativeTracker","controllerInstanceId":null,"ownerKey":"initiative:active","idempotencyKey":"initiative:active","goal":"Active","status":"waiting","revision":3,"currentStep":"build","stateJson":{"id":"active","title":"Active","description":"","status":"active","phases":[{"id":"plan","name":"Plan","status":"done","startedAt":"2024-07-01T16:06:00.250Z","completedAt":"2024-07-01T16:06:00.250Z"},{"id":"build","name":"Build","status":"pending"}],"currentPhaseIndex":1,"needsUser":false,"blockers":["Needs a key"],"links":[{"type":"doc","label":"Notes","ref":"notes.md"}],"lastTouchedAt":"2024-07-01T16:06:00.250Z","createdAt":"2024-07-01T16:06:00.250Z","updatedAt":"2024-07-01T16:06:00.250Z"},"waitJson":{"kind":"human-review","question":"Blocked: Needs a key"},"waitInstanceId":"wa5f5f16b2cc3","waitingSince":1719849960250,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":null,"lastRequestId":null,"eventSeq":38}');
INSERT INTO flows VALUES (14, 'InitiativeTracker', 'initiative:removed', 'initiative:removed', 'cancelled', NULL, NULL, NULL, '{"flowId":"fe-848bed57a078","controllerId":"InitiativeTracker","controllerInstanceId":null,"ownerKey":"initiative:removed","idempotencyKey":"initiative:removed","goal":"Removed","status":"cancelled","revision":5,"currentStep":"build","stateJson":{"id":"removed","title":"Removed","description":"","status":"active","phases":[{"id":"plan","name":"Plan","status":"done","startedAt":"2024-07-01T16:06:00.250Z","completedAt":"2024-07-01T16:06:00.250Z"},{"id":"build","name":"Build","status":"pending"}],"currentPhaseIndex":1,"needsUser":false,"blockers":[],"links":[],"lastTouchedAt":"2024-07-01T16:06:00.250Z","createdAt":"2024-07-01T16:06:00.250Z","updatedAt":"2024-07-01T16:06:00.250Z","_removed":true},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":1719849960250,"cancelRequestedBy":"InitiativeTracker","createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":1719849960250,"lastRequestId":null,"eventSeq":43}');
INSERT INTO flows VALUES (15, 'InitiativeTracker', 'initiative:completed', 'initiative:completed', 'succeeded', NULL, NULL, NULL, '{"flowId":"ff-13b14a15ce53","controllerId":"InitiativeTracker","controllerInstanceId":null,"ownerKey":"initiative:completed","idempotencyKey":"initiative:completed","goal":"Completed","status":"succeeded","revision":4,"currentStep":"build","stateJson":{"id":"completed","title":"Completed","description":"","status":"completed","phases":[{"id":"plan","name":"Plan","status":"done","startedAt":"2024-07-01T16:06:00.250Z","completedAt":"2024-07-01T16:06:00.250Z"},{"id":"build","name":"Build","status":"done","startedAt":"2024-07-01T16:06:00.250Z","completedAt":"2024-07-01T16:06:00.250Z"}],"currentPhaseIndex":1,"needsUser":false,"blockers":[],"links":[],"lastTouchedAt":"2024-07-01T16:06:00.250Z","createdAt":"2024-07-01T16:06:00.250Z","updatedAt":"2024-07-01T16:06:00.250Z"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":1719849960250,"lastRequestId":null,"eventSeq":47}');
INSERT INTO flows VALUES (16, 'InitiativeTracker', 'initiative:completed', 'initiative:completed:2', 'succeeded', NULL, NULL, NULL, '{"flowId":"fg-eff91be11791","controllerId":"InitiativeTracker","controllerInstanceId":null,"ownerKey":"initiative:completed","idempotencyKey":"initiative:completed:2","goal":"Completed, then renamed","status":"succeeded","revision":3,"currentStep":"build","stateJson":{"id":"completed","title":"Completed, then renamed","description":"","status":"completed","phases":[{"id":"plan","name":"Plan","status":"done","startedAt":"2024-07-01T16:06:00.250Z","completedAt":"2024-07-01T16:06:00.250Z"},{"id":"build","name":"Build","status":"done","startedAt":"2024-07-01T16:06:00.250Z","completedAt":"2024-07-01T16:06:00.250Z"}],"currentPhaseIndex":1,"needsUser":false,"blockers":[],"links":[],"lastTouchedAt":"2024-07-01T16:06:00.250Z","createdAt":"2024-07-01T16:06:00.250Z","updatedAt":"2024-07-01T16:06:00.250Z"},"waitJson":null,"waitInstanceId":null,"waitingSince":null,"wake":null,"budgetRequest":null,"notifyPolicy":{"kind":"silent"},"result":null,"failureReason":null,"cancelRequestedAt":null,"cancelRequestedBy":null,"createdAt":1719849960250,"updatedAt":1719849960250,"heartbeatAt":1719849960250,"endedAt":1719849960250,"lastRequestId":null,"eventSeq":50}');
CREATE UNIQUE INDEX flows_by_key ON flows (controller_id, owner_key, idempotency_key);
CREATE INDEX flows_by_owner ON flows (owner_key);
CREATE INDEX flows_by_state ON flows (state);
CREATE INDEX flows_by_controller ON flows (controller_id, state);
CREATE INDEX flows_by_timer ON flows (timer, timer_at) WHERE timer IS NOT NULL;
CREATE INDEX flows_by_address ON flows (address, controller_id) WHERE address IS NOT NULL;

CREATE TABLE spent_correlations (
  controller_id TEXT NOT NULL,
  address TEXT NOT NULL,
  flow_id TEXT NOT NULL,
  -- 0 if the flow ended without being resumed.
  consumed INTEGER NOT NULL,
  PRIMARY KEY (controller_id, address)
) STRICT, WITHOUT ROWID;
INSERT INTO spent_correlations VALUES ('scout', '7YFOOBGRyMVmmy+MPnPjCZk6j/earO1ZgJJw8aG4qro=', 'fc-ab316dcf1e90', 1);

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
INSERT INTO flow_events VALUES (1, 1719824400250, 'f1-66fa205664d7', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (2, 1719824400250, 'f1-66fa205664d7', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (3, 1719849600250, 'f1-66fa205664d7', 3, 'work', 'running', 'lost', NULL, 'scout', 'mark-lost');
INSERT INTO flow_events VALUES (4, 1719849960250, 'f2-9fae21dafe9b', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (5, 1719849960250, 'f3-060e960cb235', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (6, 1719849960250, 'f3-060e960cb235', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (7, 1719849960250, 'f4-41c42610e77b', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (8, 1719849960250, 'f4-41c42610e77b', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (9, 1719849960250, 'f4-41c42610e77b', 3, 'work', 'running', 'succeeded', NULL, 'scout', 'finish');
INSERT INTO flow_events VALUES (10, 1719849960250, 'f5-6b6aad4bccb9', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (11, 1719849960250, 'f5-6b6aad4bccb9', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (12, 1719849960250, 'f5-6b6aad4bccb9', 3, 'work', 'running', 'failed', NULL, 'scout', 'fail');
INSERT INTO flow_events VALUES (13, 1719849960250, 'f6-438ebc09af45', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (14, 1719849960250, 'f6-438ebc09af45', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (15, 1719849960250, 'f6-438ebc09af45', 3, 'work', 'running', 'running', NULL, 'scout', 'cancel-request');
INSERT INTO flow_events VALUES (16, 1719849960250, 'f6-438ebc09af45', 4, 'work', 'running', 'cancelled', NULL, 'scout', 'cancel');
INSERT INTO flow_events VALUES (17, 1719849960250, 'f7-6cddf72bab09', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (18, 1719849960250, 'f7-6cddf72bab09', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (19, 1719849960250, 'f7-6cddf72bab09', 3, 'work', 'running', 'waiting', 'scheduled-tick', 'scout', 'wait');
INSERT INTO flow_events VALUES (20, 1719849960250, 'f8-6cb2a960483e', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (21, 1719849960250, 'f8-6cb2a960483e', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (22, 1719849960250, 'f8-6cb2a960483e', 3, 'work', 'running', 'waiting', 'human-review', 'scout', 'wait');
INSERT INTO flow_events VALUES (23, 1719849960250, 'f9-55676ce79d07', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (24, 1719849960250, 'f9-55676ce79d07', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (25, 1719849960250, 'f9-55676ce79d07', 3, 'work', 'running', 'waiting', 'reply', 'scout', 'wait');
INSERT INTO flow_events VALUES (26, 1719849960250, 'fa-e21049859b65', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (27, 1719849960250, 'fa-e21049859b65', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (28, 1719849960250, 'fa-e21049859b65', 3, 'work', 'running', 'waiting', 'external-call', 'scout', 'wait');
INSERT INTO flow_events VALUES (29, 1719849960250, 'fb-c8de90cd984b', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (30, 1719849960250, 'fb-c8de90cd984b', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (31, 1719849960250, 'fb-c8de90cd984b', 3, 'work', 'running', 'waiting', 'cross-agent-callback', 'scout', 'wait');
INSERT INTO flow_events VALUES (32, 1719849960250, 'fc-ab316dcf1e90', 1, NULL, NULL, 'queued', NULL, 'scout', 'create');
INSERT INTO flow_events VALUES (33, 1719849960250, 'fc-ab316dcf1e90', 2, 'work', 'queued', 'running', NULL, 'scout', 'start');
INSERT INTO flow_events VALUES (34, 1719849960250, 'fc-ab316dcf1e90', 3, 'work', 'running', 'waiting', 'external-call', 'scout', 'wait');
INSERT INTO flow_events VALUES (35, 1719849960250, 'fc-ab316dcf1e90', 4, 'work', 'waiting', 'running', 'external-call', 'scout', 'resume');
INSERT INTO flow_events VALUES (36, 1719849960250, 'fd-63dc432e6aa7', 1, NULL, NULL, 'queued', NULL, 'InitiativeTracker', 'create');
INSERT INTO flow_events VALUES (37, 1719849960250, 'fd-63dc432e6aa7', 2, 'build', 'queued', 'running', NULL, 'InitiativeTracker', 'start');
INSERT INTO flow_events VALUES (38, 1719849960250, 'fd-63dc432e6aa7', 3, 'build', 'running', 'waiting', 'human-review', 'InitiativeTracker', 'wait');
INSERT INTO flow_events VALUES (39, 1719849960250, 'fe-848bed57a078', 1, NULL, NULL, 'queued', NULL, 'InitiativeTracker', 'create');
INSERT INTO flow_events VALUES (40, 1719849960250, 'fe-848bed57a078', 2, 'build', 'queued', 'running', NULL, 'InitiativeTracker', 'start');
INSERT INTO flow_events VALUES (41, 1719849960250, 'fe-848bed57a078', 3, 'build', 'running', 'running', NULL, 'InitiativeTracker', 'state');
INSERT INTO flow_events VALUES (42, 1719849960250, 'fe-848bed57a078', 4, 'build', 'running', 'running', NULL, 'InitiativeTracker', 'cancel-request');
INSERT INTO flow_events VALUES (43, 1719849960250, 'fe-848bed57a078', 5, 'build', 'running', 'cancelled', NULL, 'InitiativeTracker', 'cancel');
INSERT INTO flow_events VALUES (44, 1719849960250, 'ff-13b14a15ce53', 1, NULL, NULL, 'queued', NULL, 'InitiativeTracker', 'create');
INSERT INTO flow_events VALUES (45, 1719849960250, 'ff-13b14a15ce53', 2, 'build', 'queued', 'running', NULL, 'InitiativeTracker', 'start');
INSERT INTO flow_events VALUES (46, 1719849960250, 'ff-13b14a15ce53', 3, 'build', 'running', 'running', NULL, 'InitiativeTracker', 'state');
INSERT INTO flow_events VALUES (47, 1719849960250, 'ff-13b14a15ce53', 4, 'build', 'running', 'succeeded', NULL, 'InitiativeTracker', 'finish');
INSERT INTO flow_events VALUES (48, 1719849960250, 'fg-eff91be11791', 1, NULL, NULL, 'queued', NULL, 'InitiativeTracker', 'create');
INSERT INTO flow_events VALUES (49, 1719849960250, 'fg-eff91be11791', 2, 'build', 'queued', 'running', NULL, 'InitiativeTracker', 'start');
INSERT INTO flow_events VALUES (50, 1719849960250, 'fg-eff91be11791', 3, 'build', 'running', 'succeeded', NULL, 'InitiativeTracker', 'finish');
CREATE INDEX flow_events_by_controller ON flow_events (controller_id);
CREATE INDEX flow_events_by_flow ON flow_events (flow_id);
CREATE TRIGGER flow_events_no_update BEFORE UPDATE ON flow_events
BEGIN SELECT RAISE(ABORT, 'flow_events is append-only'); END;
CREATE TRIGGER flow_events_no_delete BEFORE DELETE ON flow_events
BEGIN SELECT RAISE(ABORT, 'flow_events is append-only'); END;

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
INSERT INTO spend_rollups VALUES (0, 900000, 1719824400000, 'openai', 'm', 'gone', 'openai', '', 1, 50000000, 0, 0, 0, 5000, 0, 1, 1);
INSERT INTO spend_rollups VALUES (0, 900000, 1719849600000, 'anthropic', 'm', 'scout', 'anthropic', '', 1, 100000000, 0, 0, 0, 10000, 0, 10, 10);
INSERT INTO spend_rollups VALUES (0, 900000, 1719849600000, 'local', 'm', 'scout', '', '', 1, 0, 0, 0, 0, 10000, 0, 9, 9);
INSERT INTO spend_rollups VALUES (0, 900000, 1719849600000, 'openai', 'm', 'scout', 'openai', '', 6, 5360328000, 200000000, 100, 40, 551010, 72000, 3, 11);
INSERT INTO spend_rollups VALUES (0, 900000, 1719849600000, 'openai', 'old', 'scout', 'openai', '', 1, 50000000, 50000000, 0, 0, 10000, 0, 8, 8);
INSERT INTO spend_rollups VALUES (0, 3600000, 1719824400000, 'openai', 'm', 'gone', 'openai', '', 1, 50000000, 0, 0, 0, 5000, 0, 1, 1);
INSERT INTO spend_rollups VALUES (0, 3600000, 1719849600000, 'anthropic', 'm', 'scout', 'anthropic', '', 1, 100000000, 0, 0, 0, 10000, 0, 10, 10);
INSERT INTO spend_rollups VALUES (0, 3600000, 1719849600000, 'local', 'm', 'scout', '', '', 1, 0, 0, 0, 0, 10000, 0, 9, 9);
INSERT INTO spend_rollups VALUES (0, 3600000, 1719849600000, 'openai', 'm', 'scout', 'openai', '', 6, 5360328000, 200000000, 100, 40, 551010, 72000, 3, 11);
INSERT INTO spend_rollups VALUES (0, 3600000, 1719849600000, 'openai', 'old', 'scout', 'openai', '', 1, 50000000, 50000000, 0, 0, 10000, 0, 8, 8);
INSERT INTO spend_rollups VALUES (0, 86400000, 1719792000000, 'anthropic', 'm', 'scout', 'anthropic', '', 1, 100000000, 0, 0, 0, 10000, 0, 10, 10);
INSERT INTO spend_rollups VALUES (0, 86400000, 1719792000000, 'local', 'm', 'scout', '', '', 1, 0, 0, 0, 0, 10000, 0, 9, 9);
INSERT INTO spend_rollups VALUES (0, 86400000, 1719792000000, 'openai', 'm', 'gone', 'openai', '', 1, 50000000, 0, 0, 0, 5000, 0, 1, 1);
INSERT INTO spend_rollups VALUES (0, 86400000, 1719792000000, 'openai', 'm', 'scout', 'openai', '', 6, 5360328000, 200000000, 100, 40, 551010, 72000, 3, 11);
INSERT INTO spend_rollups VALUES (0, 86400000, 1719792000000, 'openai', 'old', 'scout', 'openai', '', 1, 50000000, 50000000, 0, 0, 10000, 0, 8, 8);
INSERT INTO spend_rollups VALUES (1, 900000, 1719849600000, 'openai', 'm', 'scout', 'openai', '', 1, 250000000, 0, 0, 0, 25000, 0, 2, 2);
INSERT INTO spend_rollups VALUES (1, 3600000, 1719849600000, 'openai', 'm', 'scout', 'openai', '', 1, 250000000, 0, 0, 0, 25000, 0, 2, 2);
INSERT INTO spend_rollups VALUES (1, 86400000, 1719792000000, 'openai', 'm', 'scout', 'openai', '', 1, 250000000, 0, 0, 0, 25000, 0, 2, 2);
INSERT INTO spend_rollups VALUES (2, 900000, 1719849600000, 'openai', 'm', 'scout', 'openai', 'f3-060e960cb235', 1, 250000000, 0, 0, 0, 25000, 0, 2, 2);
INSERT INTO spend_rollups VALUES (2, 3600000, 1719849600000, 'openai', 'm', 'scout', 'openai', 'f3-060e960cb235', 1, 250000000, 0, 0, 0, 25000, 0, 2, 2);
INSERT INTO spend_rollups VALUES (2, 86400000, 1719792000000, 'openai', 'm', 'scout', 'openai', 'f3-060e960cb235', 1, 250000000, 0, 0, 0, 25000, 0, 2, 2);

CREATE TABLE rollup_cursor (booking_id INTEGER NOT NULL) STRICT;
INSERT INTO rollup_cursor VALUES (15);

CREATE TABLE price_lists (source TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
INSERT INTO price_lists VALUES ('litellm KYCZnKpbFG5MBwUczMrG+VIHbLePY2iSYi2eH/i+5V0=', '{"format":"litellm","entries":2,"usable":2,"skipped":{},"byProvider":[["openai",[{"point":{"modelId":"m","inPerMtok":1.5,"outPerMtok":10}},{"point":{"modelId":"n","inPerMtok":2,"outPerMtok":8}}]]],"asOf":1719850920250}');

CREATE TABLE reconciliations (account TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
INSERT INTO reconciliations VALUES ('anthropic anthropic', '{"bills":[{"from":1719792000000,"to":1719878400000,"billedUsd":2.5}],"announcedUsd":{"1719792000000":2.5},"lookups":{"afterBookingId":0,"pending":[],"known":[]},"checkedAt":1719850920250}');
