import { expect, test } from "vitest";
import { findRoundedNumberPath } from "../../src/lib/json/json-numbers";
import { startFlows } from "../domain/flows/support";

const findPath = (json) => findRoundedNumberPath(Buffer.from(json));

test.each([
  ...["0", "-0.0", "0e999", "9007199254740992", "0.30000000000000004", "1719824400123.456", "1.50000000000000000000"],
  ...["1E+21", "1000000000000000000000", "1e-07", "5e-324", "1.7976931348623157e308", "0.10000000000000001"],
])("%s is accepted", (number) => {
  expect(findPath(`{"a":${number}}`)).toBeUndefined();
});

test.each([
  ...["1234567890123456789", "-9007199254740993", "1152921504606846976", "9007199254740993.0"],
  ...["0.1234567890123456789", "1.00000000000000001", "1e400", "-1e400", "1e-400", "1.2345e-323"],
])("%s would be rounded", (number) => {
  expect(findPath(`{"a":${number}}`)).toEqual(["a"]);
});

test("every double is accepted in its shortest form and with 17 digits", () => {
  const values = Array.from({ length: 2000 }, (_, index) => Math.sin(index) * 10 ** ((index % 600) - 300));
  expect(findPath(`[${values.flatMap((value) => [value, value.toExponential(16)])}]`)).toBeUndefined();
});

test("the path skips strings and closed containers", () => {
  expect(findPath('{"x":"1e400\\",[","y":[1,{}],"z\\u00e9":[true,[2,3],{"k":1,"id":1e400}]}')).toEqual([
    "zé",
    "2",
    "id",
  ]);
});

test("the API rejects a number that it would round, and stores nothing", async () => {
  const { purser, scout } = await startFlows();
  const response = await fetch(`${purser.worker.url}/flows`, {
    method: "POST",
    headers: { authorization: `Bearer ${scout.token}` },
    body: '{"ownerKey":"o","idempotencyKey":"k","goal":"g","stateJson":{"ids":[1,1234567890123456789]}}',
  });
  expect([response.status, (await response.json()).field]).toEqual([422, "stateJson.ids.1"]);
  expect((await scout.get("/flows")).body.flows).toEqual([]);
});
