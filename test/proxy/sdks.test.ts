import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenerativeAI } from "@google/generative-ai";
import Groq from "groq-sdk";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { getApiKey, startProxy } from "./proxy-fixture";

const REQUEST = { model: "m", max_tokens: 1000, messages: [{ role: "user" as const, content: "Hello" }] };
const TOOL_SCHEMA = { type: "object" as const, properties: { city: { type: "string" } } };

async function collectStream(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

async function expectBooked(proxy, costsUsd) {
  const calls = (await proxy.waitForSettledCalls()).reverse();
  expect(calls.map(({ costUsd, estimated }) => [costUsd, estimated])).toEqual(costsUsd.map((usd) => [usd, false]));
  expect(JSON.stringify(proxy.provider.requests)).not.toContain(proxy.token);
}

/** Freezes spending and runs `call`. Returns the error that the SDK throws and the number of requests that it sent. */
async function callWhileFrozen(proxy, call) {
  await proxy.purser.freeze();
  let attemptCount = 0;
  proxy.purser.worker.admissionController.onRefused.subscribe(() => attemptCount++);
  return { error: await call().catch((error) => error), attemptCount };
}

test.each([
  ["OpenAI", "openai", "/v1", OpenAI],
  ["OpenAI", "openrouter", "/v1", OpenAI],
  ["Groq", "groq", "", Groq],
])(
  "the %s SDK works through door %s: non-streaming, streaming, tool calls and a refusal",
  async (_, door, suffix, Sdk) => {
    const proxy = await startProxy();
    const { completions } = new Sdk({ baseURL: proxy.getUrl(`/doors/${door}${suffix}`), apiKey: proxy.token }).chat;

    expect((await completions.create(REQUEST)).choices[0].message.content).toBe("Hello there");
    const chunks = await collectStream(await completions.create({ ...REQUEST, stream: true }));
    expect(chunks.map((chunk) => chunk.choices[0].delta.content ?? "").join("")).toBe("Hello there");
    const tools = [{ type: "function", function: { name: "weather", parameters: TOOL_SCHEMA } }];
    expect((await completions.create({ ...REQUEST, tools })).choices[0].message.tool_calls[0].function.name).toBe(
      "weather",
    );
    await expectBooked(proxy, [0.006, 0.006, 0.006]);
    expect(proxy.provider.requests[0].headers.authorization).toBe(`Bearer ${getApiKey(door)}`);

    const { error, attemptCount } = await callWhileFrozen(proxy, () => completions.create(REQUEST));
    expect(error).toBeInstanceOf(Sdk.RateLimitError);
    expect(error.message).toContain("frozen");
    expect(attemptCount).toBe(1);
  },
);

test("the OpenAI SDK embeds, lists models, and throws AuthenticationError for an unknown token", async () => {
  const proxy = await startProxy();
  const openai = new OpenAI({ baseURL: proxy.getUrl("/doors/openai/v1"), apiKey: proxy.token });
  expect((await openai.embeddings.create({ model: "m", input: ["a", "b"] })).data[0].embedding).toEqual([0.1, 0.2]);
  expect((await openai.models.list()).data).toEqual([{ id: "m" }]);
  await expectBooked(proxy, [0.001]);

  openai.apiKey = "wrong";
  await expect(openai.models.list()).rejects.toBeInstanceOf(OpenAI.AuthenticationError);
});

test("the Anthropic SDK works: non-streaming, streaming, tool calls and a refusal", async () => {
  const proxy = await startProxy();
  const { messages } = new Anthropic({
    baseURL: proxy.getUrl("/doors/anthropic"),
    apiKey: proxy.token,
    authToken: null,
  });

  expect((await messages.create(REQUEST)).content).toEqual([{ type: "text", text: "Hello there" }]);
  expect(await messages.stream(REQUEST).finalText()).toBe("Hello there");
  const toolUseMessage = await messages
    .stream({ ...REQUEST, tools: [{ name: "weather", input_schema: TOOL_SCHEMA }] })
    .finalMessage();
  expect(toolUseMessage.content[0]).toMatchObject({ name: "weather", input: { city: "Oslo" } });
  await expectBooked(proxy, [0.006, 0.006, 0.006]);
  expect(proxy.provider.requests[0].headers).toMatchObject({
    "x-api-key": getApiKey("anthropic"),
    "anthropic-version": "2023-06-01",
  });

  const { error, attemptCount } = await callWhileFrozen(proxy, () => messages.create(REQUEST));
  expect(error).toBeInstanceOf(Anthropic.RateLimitError);
  expect(error.error).toMatchObject({ type: "error", error: { type: "billing_error" } });
  expect(attemptCount).toBe(1);
});

test("the Gemini SDK works: non-streaming, streaming, tool calls, a token count and a refusal", async () => {
  const proxy = await startProxy();
  const model = new GoogleGenerativeAI(proxy.token).getGenerativeModel(
    { model: "m" },
    { baseUrl: proxy.getUrl("/doors/gemini") },
  );

  expect((await model.generateContent("Hello")).response.text()).toBe("Hello there");
  const chunks = await collectStream((await model.generateContentStream("Hello")).stream);
  expect(chunks.map((chunk) => chunk.text())).toEqual(["Hello", " there"]);
  const contents = [{ role: "user", parts: [{ text: "Hello" }] }];
  const { response } = await model.generateContent({
    contents,
    tools: [{ functionDeclarations: [{ name: "weather" }] }],
  });
  expect(response.functionCalls()).toEqual([{ name: "weather", args: { city: "Oslo" } }]);
  expect(await model.countTokens("Hello")).toEqual({ totalTokens: 1000 });
  await expectBooked(proxy, [0.006, 0.006, 0.006]);
  expect(proxy.provider.requests[0].headers["x-goog-api-key"]).toBe(getApiKey("gemini"));

  const { error, attemptCount } = await callWhileFrozen(proxy, () => model.generateContent("Hello"));
  expect(error).toMatchObject({ status: 429, message: expect.stringContaining("frozen") });
  expect(attemptCount).toBe(1);
});
