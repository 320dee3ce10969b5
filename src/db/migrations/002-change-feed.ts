export const CHANGE_FEED_MIGRATION = `
-- The rows that recent commits changed, from which other processes update their memory. It is not part of the data.
CREATE TABLE change_feed (version INTEGER PRIMARY KEY, commit_id TEXT NOT NULL, json TEXT) STRICT;
INSERT INTO change_feed VALUES (0, '', NULL);

-- Orders the plans by creation.
ALTER TABLE plans ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;
UPDATE plans SET serial = rowid;
`;
