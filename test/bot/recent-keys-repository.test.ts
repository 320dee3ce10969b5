import { expect, test } from "vitest";
import { findRecentValue, insertRecentKey, MAX_RECENT_KEYS } from "../../bot/state/recent-keys-repository";
import { startPurser } from "../support/purser";

test.each(["chatSeen", "chatButtons"] as const)("%s retains only its newest rows", async (table) => {
  const { store } = (await startPurser({ bare: true })).worker;

  await store.write((transaction) => {
    for (let index = 0; index < MAX_RECENT_KEYS + 100; index++)
      insertRecentKey(transaction, table, `key ${index}`, "value");
  });

  expect(await store.database.selectFrom(table).select("id").execute()).toHaveLength(MAX_RECENT_KEYS);
  expect(["key 99", "key 100"].map((key) => findRecentValue(store, table, key))).toEqual([undefined, "value"]);
});
