import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, test } from "vitest";
import { listSecrets } from "../../src/config/settings";
import { redactSecrets } from "../../src/lib/logger";
import { loadSettings } from "../../src/operations/settings";
import { createTempDirectory } from "../support/helpers";
import { startPurser } from "../support/purser";

const loadWithUrl = (url) => loadSettings({ PURSER_HOME: createTempDirectory(), PURSER_DATABASE_URL: url });

test.each([
  "postgres://purser:secret@db.example.com:5432/purser?sslmode=verify-full",
  "postgresql://purser@[::1]/purser",
  "postgres:///purser?host=/var/run/postgresql",
])("%s is a valid PURSER_DATABASE_URL", (url) => {
  expect(loadWithUrl(url).databaseUrl).toBe(url);
});

test.each([
  "mysql://purser:secret@db/purser",
  "db:5432/purser",
  "postgres://purser:secret@db",
  "postgres://purser:secret@db:99999/purser",
  "postgres://purser:123/secret@db/purser",
  "postgres://purser:123?secret@db/purser",
  "postgres://purser:123#secret@db/purser",
  "postgres://purser:100%secret@db/purser",
])("%s is rejected without being shown", (url) => {
  expect(() => loadWithUrl(url)).toThrow(/^PURSER_DATABASE_URL must look like(?!.*secret)/);
});

test("the database password is redacted in each of its forms", () => {
  const secrets = listSecrets(loadWithUrl("postgres://purser:long%40secret@db/purser?password=other-secret"));
  expect(redactSecrets("long%40secret long@secret other-secret", secrets)).toBe("[secret] [secret] [secret]");
});

test("the workers of one database have the same default machine id, which is not the host's", () => {
  const machineIds = ["postgres://127.0.0.1/purser", "postgres://db.example.com/purser", ""].map(
    (url) => loadWithUrl(url).machineId,
  );
  expect(machineIds).toEqual(["postgres:purser", "postgres:purser", os.hostname()]);
});

test("a reload refuses a changed PURSER_DATABASE_URL, and the worker keeps its database", async () => {
  const purser = await startPurser();
  delete purser.env.PURSER_DATABASE_URL;
  fs.writeFileSync(path.join(purser.home, ".env"), "PURSER_DATABASE_URL=postgres://127.0.0.1:1/other");

  expect((await purser.post("/reload")).body.message).toMatch(/PURSER_DATABASE_URL has changed.*restart/);
  expect((await purser.reserve()).status).toBe(201);
});
