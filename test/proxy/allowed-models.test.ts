import OpenAI from "openai";
import { expect, test } from "vitest";
import { isModelAllowed } from "../../src/domain/spend/allowed-models";
import { MODEL_M, PIN } from "../support/api";
import { runCli } from "../support/processes";
import { buildBody, MODEL_M_WITH_LIMITS, startProxy } from "./proxy-fixture";

const POINTS = [MODEL_M_WITH_LIMITS, { ...MODEL_M, modelId: "mini-1" }];
const startRestrictedProxy = (options = {}) =>
  startProxy({ points: POINTS, agent: { allowedModels: ["MINI-*"] }, ...options });

test.each([
  ["gpt-4o", "GPT-4o", true],
  ["gpt-4o", "gpt-4o-mini", false],
  ["gpt-4.1", "gpt-401", false],
  ["*", "anything/at:all", true],
  ["claude-*-haiku*", "claude-3-5-haiku-latest", true],
  ["ab*ba", "aba", false],
  ["*mini", "mini-max", false],
  [`${"*a".repeat(100)}b`, "a".repeat(256), false],
])("pattern %s and model %s match: %s", (pattern, modelId, expected) => {
  expect(isModelAllowed([pattern], modelId)).toBe(expected);
});

test("a model that is not allowed is refused on every endpoint and for a child token, and costs nothing", async () => {
  const { purser, provider, token, callEndpoint } = await startRestrictedProxy();
  const scout = purser.withToken(token);
  const childToken = (await scout.post("/routing-spend/tokens", { budgetUsd: 1 })).body.token;

  for (const endpoint of ["chat", "responses", "embeddings", "messages", "gemini"] as const)
    expect(await callEndpoint(endpoint)).toMatchObject({ status: 429, refusal: "model-not-allowed" });
  expect((await callEndpoint("chat", {}, { token: childToken })).refusal).toBe("model-not-allowed");
  expect((await callEndpoint("openrouter", { model: "mini-1", models: ["mini-1", "m"] })).refusal).toBe(
    "model-not-allowed",
  );
  expect((await callEndpoint("messages", { model: "mini-1", fallbacks: [{ model: "m" }] })).refusal).toBe(
    "model-not-allowed",
  );
  expect(await scout.reserve()).toMatchObject({
    status: 402,
    body: { reason: "model-not-allowed", retryable: false, message: expect.stringMatching(/"m".*MINI-\*/) },
  });
  expect([provider.requests, await purser.listCalls()]).toEqual([[], []]);
  expect(purser.listAlerts("refused-model-not-allowed")[0].fields).toMatchObject({ agent: "scout", modelId: "m" });

  expect((await callEndpoint("chat", { model: "Mini-1" })).status).toBe(200);
  expect((await purser.reserve()).status).toBe(201);
});

test("a chain skips a link whose model is not allowed", async () => {
  const links = ["m", "mini-1"].map((modelId) => ({ door: "openai", modelId }));
  const { purser, provider, token, sendRequest } = await startRestrictedProxy({
    settings: { chains: { best: links } },
  });

  await sendRequest("/chains/best/v1/chat/completions", buildBody("chat"));
  const hold = await purser.withToken(token).reserve({ chain: "best", door: undefined, modelId: undefined });

  expect([provider.requests.map(({ json }) => json.model), hold.body.modelId]).toEqual([["mini-1"], "mini-1"]);
});

test("the model list of each API format has only the allowed models", async () => {
  const { purser, provider, token, getUrl, sendRequest } = await startRestrictedProxy();
  const ids = ["m", "mini-1", "large"];
  const entries = ids.map((id) => ({ id, description: "x".repeat(200_000) }));
  const expectList = async (path, reply, expected, options?) => {
    provider.answer = (_request, response) =>
      void response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
    expect((await sendRequest(path, undefined, options)).json).toEqual(expected);
  };

  await expectList(
    "/doors/openai/v1/models",
    { object: "list", data: entries },
    { object: "list", data: [entries[1]] },
  );
  const openai = new OpenAI({ baseURL: getUrl("/doors/openai/v1"), apiKey: token });
  expect((await openai.models.list()).data.map(({ id }) => id)).toEqual(["mini-1"]);
  await expectList("/doors/openai/v1/models", entries, [entries[1]]);
  await expectList("/doors/openai/v1/models", entries, entries, { token: purser.token });
  await expectList(
    "/doors/openai/v1/models",
    { models: ids.map((slug) => ({ slug })) },
    { models: [{ slug: "mini-1" }] },
  );
  await expectList(
    "/doors/anthropic/v1/models?limit=1",
    { data: entries, first_id: "m", last_id: "large", has_more: false },
    { data: [entries[1]], first_id: "mini-1", last_id: "mini-1", has_more: false },
  );
  expect(provider.requests.at(-1).url).toBe("/v1/models?limit=1000");
  await expectList(
    "/doors/gemini/v1beta/models",
    { models: ids.map((id) => ({ name: `models/${id}` })) },
    { models: [{ name: "models/mini-1" }] },
  );

  await expectList("/doors/openai/v1/models/mini-1", entries[1], entries[1]);
  expect((await sendRequest("/doors/openai/v1/models/large")).status).toBe(404);
  provider.answer = (_request, response) => void response.end('{"data":[{"id":"large"}');
  expect(await sendRequest("/doors/openai/v1/models")).toMatchObject({
    status: 502,
    text: expect.not.stringContaining("large"),
  });
});

test("agents update sets and removes the allowed models, and rejects an empty list", async () => {
  const { purser, callEndpoint } = await startProxy();
  const updateAgent = (...args) => runCli(purser, ["agents", "update", "scout", ...args], PIN);

  expect((await updateAgent("--allowed-models", "a, b*")).stdout).toContain('all → "a", "b*"');
  expect((await updateAgent("--allowed-models", " ")).stderr).toContain("allowedModels: length must be at least 1");
  expect((await callEndpoint("chat")).refusal).toBe("model-not-allowed");
  await updateAgent("--no-allowed-models");
  expect((await callEndpoint("chat")).status).toBe(200);
});
