// Relays to the database whose URL is the first argument, and delays each response by the second, in milliseconds.
// It has its own process, so that a busy worker does not delay its timers.
import { startDatabaseRelay } from "../support/database-relay";

const [databaseUrl, responseDelayMs] = process.argv.slice(2);
void startDatabaseRelay(databaseUrl, { responseDelayMs: Number(responseDelayMs) }).then(({ env }) =>
  console.log(new URL(env.PURSER_DATABASE_URL).port),
);
