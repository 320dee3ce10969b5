import { expect, test } from "vitest";
import { runCli } from "../support/processes";

test.each([
  [["agents", "rotat", "x"], "rotate"],
  [["agents", "revok"], "revoke"],
  [["flows", "cancle", "f1"], "cancel"],
])("%j is an unknown command, and %s is suggested", async (args, suggestion) => {
  const { code, stderr } = await runCli({}, args);
  expect([code, stderr]).toEqual([2, `error: unknown command '${args[1]}'\n(Did you mean ${suggestion}?)\n`]);
});

test.each(["agents add", "prices renew", "agents"])("help %s prints the help of that command", async (name) => {
  const { code, stdout } = await runCli({}, ["help", ...name.split(" ")]);
  expect([code, stdout]).toEqual([0, expect.stringContaining(`Usage: purser ${name} [options]`)]);
});
