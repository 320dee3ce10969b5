import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { openTestStore } from "../support/database";
import { createTempDirectory } from "../support/helpers";

/** The first is resident, and the others are cached after they have been loaded. */
const SCOPES = ["all", "flow:a", "flow:b"];

function incrementTotal(transaction, scope) {
  const bookedNanos = (transaction.tables.totals.find(scope)?.bookedNanos ?? 0n) + 1n;
  transaction.put("totals", { scope, window: "daily", serial: 1, bookedNanos, heldNanos: 0n });
  return bookedNanos;
}

async function openStores(storeCount) {
  const home = createTempDirectory();
  const stores = [];
  while (stores.length < storeCount) stores.push(await openTestStore({ home }));
  return stores;
}

async function readTotals(store) {
  await store.synchronize();
  return store.read(({ tables }) => SCOPES.map((scope) => tables.totals.find(scope)?.bookedNanos ?? 0n));
}

test("concurrent increments through three stores are never lost, and each store reads the same totals", async () => {
  const stores = await openStores(3);
  const expectedTotals = SCOPES.map(() => 0n);
  const increment = fc.record({ storeIndex: fc.nat(2), scopeIndex: fc.nat(2), shouldThrow: fc.boolean() });

  await fc.assert(
    fc.asyncProperty(fc.array(increment, { maxLength: 20 }), async (increments) => {
      await Promise.allSettled(
        increments.map(({ storeIndex, scopeIndex, shouldThrow }) =>
          stores[storeIndex].write((transaction) => {
            incrementTotal(transaction, SCOPES[scopeIndex]);
            if (shouldThrow) throw new Error("Simulated failure");
          }),
        ),
      );
      for (const { scopeIndex, shouldThrow } of increments) if (!shouldThrow) expectedTotals[scopeIndex]++;
      for (const store of stores) expect(await readTotals(store)).toEqual(expectedTotals);
    }),
    { seed: 1, numRuns: 40, endOnFailure: true },
  );
});

test("a store that has missed more commits than the feed retains reloads its tables", async () => {
  const [writer, reader] = await openStores(2);
  await readTotals(reader);
  for (let index = 0; index < 400; index++)
    await writer.write((transaction) => incrementTotal(transaction, SCOPES[index < 10 ? 1 : 0]));
  expect(await readTotals(reader)).toEqual([390n, 10n, 0n]);
});

test("a commit that succeeds but reports a failure is part of the next transaction", async () => {
  const [store] = await openStores(1);
  const commit = store.driver.commit.bind(store.driver);
  vi.spyOn(store.driver, "classifyError").mockReturnValueOnce("unavailable");
  vi.spyOn(store.driver, "commit").mockImplementationOnce(async (statements) => {
    await commit(statements);
    throw new Error("Simulated lost acknowledgement");
  });
  const incrementAll = () => store.write((transaction) => SCOPES.map((scope) => incrementTotal(transaction, scope)));

  await expect(incrementAll()).rejects.toMatchObject({ code: "storage_failed" });
  expect(await incrementAll()).toEqual([2n, 2n, 2n]);
});
