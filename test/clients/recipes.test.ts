import { expect, test } from "vitest";
import { formatAgentSettings, resolveAgentDoors } from "../../src/cli/agent-settings";
import { BUILT_IN_DOORS } from "../../src/providers/registry";
import { readDocumentedRecipe, readPrintedRecipe } from "./recipes";

const AGENT = { name: "coder", token: "test-token", url: "http://127.0.0.1:5000" };

function formatSettings(names, doorSettings = BUILT_IN_DOORS) {
  const doors = names.map((name) => ({ name, wire: doorSettings.get(name).wire, provider: name }));
  return formatAgentSettings({ ...AGENT, doors: resolveAgentDoors({ doors }, AGENT.url) });
}

test.each(["Claude Code", "Codex", "Gemini CLI", "opencode"])(
  "agents add prints the documented recipe of %s",
  (client) => {
    const output = formatSettings(["groq", "openrouter", "gemini", "anthropic", "openai"]);
    expect(readPrintedRecipe(client, output)).toEqual(readDocumentedRecipe(client, AGENT));
  },
);

test("agents add omits clients and opencode providers that have no live door", () => {
  const output = formatSettings(["anthropic", "groq"]);
  expect(output).not.toMatch(/Codex|Gemini CLI/);
  const { enabled_providers, provider } = JSON.parse(readPrintedRecipe("opencode", output).file);
  expect([enabled_providers, Object.keys(provider)]).toEqual([["anthropic"], ["anthropic"]]);
});

test("a custom door serves the client of its wire format", () => {
  const output = formatSettings(["work"], new Map([["work", { wire: "anthropic", baseUrl: "http://127.0.0.1:1" }]]));
  expect(readPrintedRecipe("Claude Code", output).shellScript).toContain(`"${AGENT.url}/doors/work"`);
});
