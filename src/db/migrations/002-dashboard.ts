export const DASHBOARD_MIGRATION = `
-- The kind is link or session.
CREATE TABLE dashboard_tokens (
  token_hash TEXT PRIMARY KEY,
  kind TEXT NOT NULL,
  role TEXT NOT NULL,
  expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One row for each alert, and one for the refusals of each agent, door, reason and minute.
CREATE TABLE activity (
  type TEXT NOT NULL,
  at INTEGER NOT NULL,
  key TEXT NOT NULL,
  kind TEXT NOT NULL,
  agent TEXT NOT NULL,
  door TEXT NOT NULL,
  text TEXT NOT NULL,
  urgent INTEGER NOT NULL,
  event_count INTEGER NOT NULL,
  PRIMARY KEY (type, at, key)
) STRICT;
CREATE INDEX activity_by_kind ON activity (kind, type, at, key);
CREATE INDEX activity_by_agent ON activity (agent, type, at, key);
CREATE INDEX activity_by_door ON activity (door, type, at, key);
`;
