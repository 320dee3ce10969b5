export const REVIEW_DETAILS_MIGRATION = `
-- The details of each open human-review, as a JSON string. They are apart from the flow, so that no list reads them.
CREATE TABLE review_details (
  flow_row_id INTEGER PRIMARY KEY,
  json TEXT NOT NULL
) STRICT;
`;
