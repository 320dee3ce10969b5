export const SHARED_FLOWS_MIGRATION = `
-- The number of live flows by controller and timer. The timer of an initiative is ''. A count of 0 has no row.
CREATE TABLE flow_counts (
  controller_id TEXT NOT NULL,
  timer TEXT NOT NULL,
  flow_count INTEGER NOT NULL,
  PRIMARY KEY (controller_id, timer)
) STRICT, WITHOUT ROWID;
INSERT INTO flow_counts
SELECT controller_id, coalesce(timer, ''), count(*) FROM flows
WHERE state NOT IN ('succeeded', 'failed', 'cancelled', 'lost') GROUP BY 1, 2;

-- The recent uses of each rate limit that several workers share.
CREATE TABLE rate_limits (key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE INDEX spent_correlations_by_address ON spent_correlations (address);
`;
