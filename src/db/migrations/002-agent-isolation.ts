export const AGENT_ISOLATION_MIGRATION = `
-- Alerts are queued, and delivered in order, for each lane and agent. The agent is '' if no agent caused the alert.
ALTER TABLE alerts ADD COLUMN agent TEXT NOT NULL DEFAULT '';
DROP INDEX alerts_by_lane;
CREATE INDEX alerts_by_queue ON alerts (lane, agent, id);

ALTER TABLE alert_cursors RENAME TO format_1_alert_cursors;
CREATE TABLE alert_cursors (
  channel TEXT NOT NULL,
  lane TEXT NOT NULL,
  agent TEXT NOT NULL,
  delivered_id INTEGER NOT NULL,
  PRIMARY KEY (channel, lane, agent)
) STRICT, WITHOUT ROWID;
INSERT INTO alert_cursors SELECT channel, lane, '', delivered_id FROM format_1_alert_cursors;
DROP TABLE format_1_alert_cursors;

-- Format 1 has one lane for reviews and notices.
UPDATE alerts SET lane = 'reviews' WHERE lane = 'flows';
UPDATE alert_cursors SET lane = 'reviews' WHERE lane = 'flows';

-- The estimated size of each controller's flows, audit events and used correlation ids.
CREATE TABLE flow_storage (controller_id TEXT PRIMARY KEY, byte_count INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO flow_storage
SELECT controller_id, sum(byte_count) FROM (
  SELECT controller_id, octet_length(json) AS byte_count FROM flows
  UNION ALL
  SELECT controller_id, 200 AS byte_count FROM flow_events
) AS sizes GROUP BY controller_id;
`;
