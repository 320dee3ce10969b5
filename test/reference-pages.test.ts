import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { createCommandRegistry } from "../bot/commands/command-registry";
import { createFileSettingsSchema } from "../src/config/settings-schema";
import { PROVIDER_CATALOG } from "../src/providers/registry";
import { PROJECT_ROOT, runCli } from "./support/processes";
import { startPurser } from "./support/purser";

const listMatches = (text: string, pattern: RegExp) => text.match(pattern) ?? [];

/** Asserts that each of `names` begins a code span of `docs/reference/PAGE.md`. */
function expectPageToName(page: string, names: string[]) {
  const text = fs.readFileSync(path.join(PROJECT_ROOT, "docs/reference", `${page}.md`), "utf8");
  expect(names).not.toEqual([]);
  expect(names.filter((name) => !new RegExp(`\`${name}(?![\\w-])`).test(text))).toEqual([]);
}

/** The dotted path of each setting. The keys of a record are `NAME`, unless they are a fixed list. */
function listSettingNames(schema, parents: string[] = []): string[] {
  const innerSchema = schema._def.innerType ?? schema._def.schema;
  if (innerSchema) return listSettingNames(innerSchema, parents);
  if (schema instanceof z.ZodObject)
    return Object.entries(schema.shape).flatMap(([key, child]) => listSettingNames(child, [...parents, key]));
  if (schema instanceof z.ZodRecord && schema.keySchema instanceof z.ZodEnum) return schema.keySchema.options;
  if (schema instanceof z.ZodRecord && schema.valueSchema instanceof z.ZodObject)
    return listSettingNames(schema.valueSchema, [...parents, "NAME"]);
  return [parents.join(".")];
}

test("the settings page names every setting and job", () => {
  expectPageToName("settings", listSettingNames(createFileSettingsSchema(PROVIDER_CATALOG)));
});

test("the settings page names every environment variable", () => {
  const sourceDirectory = path.join(PROJECT_ROOT, "src");
  const source = fs
    .readdirSync(sourceDirectory, { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .map((file) => fs.readFileSync(path.join(sourceDirectory, file), "utf8"))
    .join("\n");
  expectPageToName("settings", listMatches(source, /\b(PURSER_[A-Z_]+|[A-Z]+_PROXY|NODE_EXTRA_CA_CERTS)\b/g));
});

test("the metrics page names every metric", async () => {
  const purser = await startPurser();
  const { body } = await purser.get("/metrics");
  expectPageToName("metrics", listMatches(body, /(?<=^# TYPE )\w+/gm));
});

test("the commands page names every CLI and chat command", async () => {
  const { stdout } = await runCli({ env: {} }, ["--help"]);
  const commandList = stdout.slice(stdout.indexOf("Commands:"), stdout.indexOf("Examples:"));
  const cliCommands = listMatches(commandList, /(?<=^ {2})[a-z-]+/gm).map((name) => `purser ${name}`);
  const chatCommands = createCommandRegistry({}).menu.map(({ name }) => `/${name}`);
  expectPageToName("commands", cliCommands);
  expectPageToName("commands", chatCommands);
});
