export const WORKERS_MIGRATION = `
-- One row for each running process.
CREATE TABLE workers (
  id TEXT PRIMARY KEY,
  pid INTEGER NOT NULL,
  pid_space TEXT NOT NULL,
  host_name TEXT NOT NULL,
  version TEXT NOT NULL,
  state TEXT NOT NULL,
  -- NULL while it does not listen.
  url TEXT,
  -- Other workers watch the count change, so no two clocks are compared. The time is only for display.
  heartbeat_count INTEGER NOT NULL,
  heartbeat_at INTEGER NOT NULL,
  -- What only other workers read: its lease epoch, its clock skew and the fingerprints of its settings.
  json TEXT NOT NULL
) STRICT;

-- What each agent booked in each minute of the last hour, through any worker. The slot is the minute modulo 60.
CREATE TABLE spend_rates (
  agent TEXT NOT NULL,
  slot INTEGER NOT NULL,
  minute INTEGER NOT NULL,
  booked_nanos INTEGER NOT NULL,
  PRIMARY KEY (agent, slot)
) STRICT, WITHOUT ROWID;

-- The worker whose proxy has the call open. Such a hold ignores expires_at, and expires with its owner's row.
ALTER TABLE open_holds ADD COLUMN owner_id TEXT;

-- A random number. After a commit with an unknown outcome, it distinguishes a call from an identical one with its id.
ALTER TABLE calls ADD COLUMN nonce INTEGER;
`;
