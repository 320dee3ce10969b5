import { expect, test } from "vitest";
import { startPurser } from "../support/purser";

const SCOPES = ["flow:a", "flow:b", "flow:c"];

test("items that each need a load share one rerun, and their writes are applied once", async () => {
  const { store } = (await startPurser()).worker;
  let runCount = 0;

  await store.write((transaction) => {
    runCount++;
    transaction.applyToEach(SCOPES, (scope) => {
      const capNanos = (transaction.tables.caps.find(scope)?.capNanos ?? 0n) + 1n;
      transaction.put("caps", { scope, window: "lifetime", capNanos, topUpNanos: 0n, topUpSerial: 0 });
    });
  });

  expect(runCount).toBe(2);
  expect(await store.read(() => SCOPES.map((scope) => store.tables.caps.find(scope).capNanos))).toEqual([1n, 1n, 1n]);
});

test("an error after an item that needs a load is thrown only if the rerun throws it too", async () => {
  const { store } = (await startPurser()).worker;
  const runItems = (scope, isAlwaysInvalid) =>
    store.write((transaction) => {
      let capCount;
      const checkCount = () => {
        if (capCount === undefined || isAlwaysInvalid) throw new Error(`capCount is ${capCount}`);
      };
      transaction.applyToEach([() => (capCount = transaction.tables.caps.list(scope).length), checkCount], (run) =>
        run(),
      );
    });

  await expect(runItems("flow:a", false)).resolves.toBeUndefined();
  await expect(runItems("flow:b", true)).rejects.toThrow("capCount is 0");
});

test("each query gets its own result if an earlier item needs a load", async () => {
  const { store } = (await startPurser()).worker;

  const results = await store.write((transaction) => {
    const values = [];
    transaction.applyToEach(SCOPES, (scope, index) => {
      if (index === 0) transaction.tables.caps.list(scope);
      values.push(transaction.query(async () => scope));
    });
    return values;
  });

  expect(results).toEqual(SCOPES);
});
