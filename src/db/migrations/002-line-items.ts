export const LINE_ITEMS_MIGRATION = `
-- Part of input_tokens. NULL in a booking of format 1, and in its reversal or correction.
ALTER TABLE bookings ADD COLUMN cache_write_tokens INTEGER;
-- The quantity of each billing unit, as a JSON object. NULL in a reversal, and where cache_write_tokens is.
ALTER TABLE bookings ADD COLUMN usage TEXT;
-- A PricingDetails as JSON. NULL if the usage and the call's price determine the cost.
ALTER TABLE bookings ADD COLUMN pricing TEXT;

ALTER TABLE spend_rollups ADD COLUMN cache_write_tokens INTEGER NOT NULL DEFAULT 0;
-- The calls whose cache writes are unknown.
ALTER TABLE spend_rollups ADD COLUMN unitemized_calls INTEGER NOT NULL DEFAULT 0;
UPDATE spend_rollups SET unitemized_calls = calls;
`;
