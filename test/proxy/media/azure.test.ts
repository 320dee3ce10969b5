import OpenAI, { AzureOpenAI, toFile } from "openai";
import { expect, test } from "vitest";
import { resolveProvider } from "../../../src/providers/registry";
import { buildGoLivePlan } from "../../support/api";
import { startFakeProvider } from "../../support/fake-provider";
import { hasRecordedData } from "../../support/helpers";
import { startWithDoor } from "../holds/support";
import { MODEL_M_WITH_LIMITS, startProxy } from "../proxy-fixture";
import { approveRecordedPrices, collectStream, createWav } from "./support";

const API_VERSION = "2024-06-01";
const CHAT = { messages: [{ role: "user", content: "Hello" }], max_tokens: 1000 };
const deployments = { "Chat-Prod": "gpt-4o", voice: "whisper-1", pictures: "dall-e-3" };
const points = [
  MODEL_M_WITH_LIMITS,
  { modelId: "gpt-4o", inPerMtok: 10, outPerMtok: 100 },
  { modelId: "whisper-1", perSecondUsd: 0.001 },
];

async function startAzure({ doorSettings = {}, ...options } = {}) {
  const proxy = await startWithDoor("work", {
    doorSettings: { provider: "azure", deployments, ...doorSettings },
    points,
    ...options,
  });
  const createClient = (clientOptions = {}) =>
    new AzureOpenAI({
      endpoint: proxy.getUrl("/doors/work"),
      apiKey: proxy.token,
      apiVersion: API_VERSION,
      maxRetries: 0,
      ...clientOptions,
    });
  return { ...proxy, createClient, getLastCall: async () => (await proxy.waitForSettledCalls())[0] };
}

test("the AzureOpenAI client is booked at its deployment's model, and refused at a cap", async () => {
  const proxy = await startAzure();
  const { completions } = proxy.createClient().chat;
  await completions.create({ ...CHAT, model: "chat-prod" });
  await collectStream(await completions.create({ ...CHAT, model: "m", stream: true }));

  expect((await proxy.waitForSettledCalls()).reverse()).toMatchObject([
    { modelId: "gpt-4o", costUsd: 0.06, estimated: false },
    { modelId: "m", costUsd: 0.006, estimated: false },
  ]);
  const [{ url, headers }] = proxy.provider.requests;
  expect(url).toBe(`/openai/deployments/chat-prod/chat/completions?api-version=${API_VERSION}`);
  expect([headers["api-key"], headers.authorization]).toEqual(["door-key-0123456789", undefined]);

  await proxy.purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: 0.1 });
  await expect(completions.create({ ...CHAT, model: "chat-prod" })).rejects.toMatchObject({
    status: 429,
    code: "cap-exceeded",
  });
});

test("the deployment in the path selects the price, whatever the body says", async () => {
  const proxy = await startAzure();
  await proxy.sendChat({ ...CHAT, model: "m" }, "/openai/deployments/Chat-Prod/chat/completions");
  expect(await proxy.getLastCall()).toMatchObject({ modelId: "gpt-4o", costUsd: 0.06 });

  proxy.provider.answer = () => ({ text: "Hello" });
  await proxy
    .createClient({ deployment: "voice" })
    .audio.transcriptions.create({ model: "m", file: await toFile(createWav(10), "a.wav") });
  expect(await proxy.getLastCall()).toMatchObject({ modelId: "whisper-1", costUsd: 0.01, estimated: false });

  expect((await proxy.sendChat({ model: "chat-prod" }, "/openai/deployments/m/responses")).status).toBe(404);
  expect((await proxy.sendRequest("/doors/openai/openai/deployments/m/chat/completions", CHAT)).status).toBe(404);
});

test.each([
  ["", "/openai/v1", "/openai/v1/chat/completions"],
  ["", "/v1", "/openai/v1/chat/completions"],
  ["/openai/v1", "/openai/v1", "/openai/v1/chat/completions"],
  ["/openai/deployments/chat-prod", "/v1", "/openai/deployments/chat-prod/chat/completions"],
])(
  "with the base path '%s' and the prefix %s, the body's deployment is sent to %s",
  async (basePath, prefix, expectedPath) => {
    const proxy = await startAzure({ basePath, doorSettings: { auth: "bearer" } });
    const client = new OpenAI({ baseURL: proxy.getUrl(`/doors/work${prefix}`), apiKey: proxy.token });
    await client.chat.completions.create({ ...CHAT, model: "chat-prod" });

    expect(proxy.provider.requests).toMatchObject([
      { path: expectedPath, json: { model: "chat-prod" }, headers: { authorization: "Bearer door-key-0123456789" } },
    ]);
    expect(await proxy.getLastCall()).toMatchObject({ modelId: "gpt-4o", costUsd: 0.06 });
  },
);

test("a chain sends each link its own deployment or model", async () => {
  const azure = await startFakeProvider();
  azure.answer = (_request, response) => void response.writeHead(503).end();
  const links = [
    { door: "azure", modelId: "gpt-4o" },
    { door: "openai", modelId: "m" },
  ];
  const proxy = await startProxy({
    settings: { doors: { azure: { baseUrl: azure.url, deployments } }, chains: { main: links } },
    env: { PURSER_KEY_AZURE: "door-key-0123456789" },
  });
  await proxy.purser.apply(buildGoLivePlan({ doors: ["azure"], points }));

  expect((await proxy.sendRequest("/chains/main/openai/deployments/any/chat/completions", CHAT)).status).toBe(200);
  expect(azure.requests).toMatchObject([{ path: "/openai/deployments/Chat-Prod/chat/completions" }]);
  expect(proxy.provider.requests).toMatchObject([{ path: "/v1/chat/completions", json: { model: "m" } }]);
});

test.skipIf(!hasRecordedData)("an Azure door gets the recorded list's Azure prices", async () => {
  const proxy = await startAzure({ points: [MODEL_M_WITH_LIMITS] });
  await approveRecordedPrices(proxy, ["work"]);
  await proxy.createClient().chat.completions.create({ ...CHAT, model: "chat-prod" });
  expect(await proxy.getLastCall()).toMatchObject({ costUsd: 0.0075, estimated: false });

  proxy.provider.answer = () => ({ data: [{ url: "https://example.com/1.png" }] });
  await proxy.createClient().images.generate({ model: "pictures", prompt: "A cat", quality: "hd" });
  expect(await proxy.getLastCall()).toMatchObject({ modelId: "dall-e-3", costUsd: 0.079995863, estimated: false });
});

test("a free ollama door needs only its baseUrl, and provider accepts a descriptor without a built-in door", async () => {
  const ollama = await startFakeProvider();
  const proxy = await startProxy({
    settings: { doors: { ollama: { baseUrl: ollama.url }, relay: { provider: "together_ai", baseUrl: ollama.url } } },
    steps: [{ action: "go-live", door: "ollama", free: true }],
  });
  expect((await proxy.sendRequest("/doors/ollama/chat/completions", { ...CHAT, model: "llama3" })).status).toBe(200);
  expect(ollama.requests).toMatchObject([{ path: "/v1/chat/completions" }]);
  expect(await proxy.waitForSettledCalls()).toMatchObject([{ door: "ollama", costUsd: 0, outputTokens: 500 }]);
});

test.each([
  ["https://acme.openai.azure.com", "azure"],
  ["http://localhost:11434", "ollama"],
  ["https://notopenai.azure.com", "work"],
])("the provider of %s is %s", (baseUrl, name) => {
  expect(resolveProvider({ name: "work", wire: "openai", baseUrl }).name).toBe(name);
});
