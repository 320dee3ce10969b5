export const DATABASE_ID_MIGRATION = `
-- Identifies this installation's data. A backup and a restore keep it.
INSERT INTO stored_values VALUES ('database-id', json_quote(lower(hex(randomblob(16)))));
`;
