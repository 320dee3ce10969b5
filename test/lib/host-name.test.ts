import { expect, test } from "vitest";
import { startPurser } from "../support/purser";

test.each([
  ["laptop.local", "laptop.localdomain", undefined],
  ["Laptop.local", "laptop", undefined],
  ["laptop.fritz.box", "laptop.corp.example.com", undefined],
  ["laptop.corp.example.com", "laptop.lan.", undefined],
  ["laptop.local", "desktop.local", "no-cap-slice"],
  ["laptop.local", "laptop-2.local", "no-cap-slice"],
  ["web.us.example.com", "web.eu.example.com", "no-cap-slice"],
  ["10.0.0.1", "10.0.0.2", "no-cap-slice"],
])("a door that went live on %s, used on %s, has the refusal %s", async (storedId, currentId, expectedReason) => {
  const purser = await startPurser({ env: { PURSER_MACHINE_ID: storedId } });
  await purser.restart(() => (purser.env.PURSER_MACHINE_ID = currentId));
  expect((await purser.reserve()).body.reason).toBe(expectedReason);
});
