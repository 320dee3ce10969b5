import { type DatabaseLocation, openStore } from "../db/open-store";
import type { Store } from "../db/store";

// Exceeds the watchdog's timeout, after which a blocked worker is killed and releases the write lock.
const LOCK_TIMEOUT_MS = 20_000;

export async function withStore<T>(
  location: DatabaseLocation,
  operation: (store: Store) => T | Promise<T>,
): Promise<T> {
  const store = await openStore(location, { lockTimeoutMs: LOCK_TIMEOUT_MS });
  try {
    return await operation(store);
  } finally {
    await store.close();
  }
}
