export const PRICE_FRESHNESS_MIGRATION = `
-- If set, a feed that lists the same rates advances as_of. No plan of format 1 stated that, so its prices start at 0.
ALTER TABLE current_prices ADD COLUMN follows_feed INTEGER NOT NULL DEFAULT 0;
`;
