export const AGENT_TOKENS_MIGRATION = `
-- A JSON array of model id patterns, or NULL if every model is allowed.
ALTER TABLE agents ADD COLUMN allowed_models TEXT;
-- A rotation adds a row that refers to the first token of its series, and sets an expiry on the row that it replaces.
ALTER TABLE agents ADD COLUMN original_token_id INTEGER;
ALTER TABLE agents ADD COLUMN expires_at INTEGER;
ALTER TABLE agents ADD COLUMN last_used_at INTEGER;
`;
