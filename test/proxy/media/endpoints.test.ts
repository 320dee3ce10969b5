import { GoogleGenerativeAI } from "@google/generative-ai";
import OpenAI, { toFile } from "openai";
import { expect, test } from "vitest";
import { hasRecordedData } from "../../support/helpers";
import { buildDefaultReply } from "../../support/provider-replies";
import { getApiKey } from "../proxy-fixture";
import {
  approveRecordedPrices,
  collectStream,
  createRawReply,
  createWav,
  formatEvents,
  startMediaProxy,
} from "./support";

const POINTS = [
  { modelId: "gpt-image-1", inPerMtok: 1, imageInPerMtok: 2, imageOutPerMtok: 10 },
  { modelId: "gpt-image-1.5", inPerMtok: 1, outPerMtok: 5, imageInPerMtok: 2, imageOutPerMtok: 10 },
  { modelId: "dall-e-2", perImageUsd: 0.01 },
  { modelId: "dall-e-3", perImageUsd: 0.05, perLargeHdImageUsd: 0.2 },
  { modelId: "tts-1", perCharacterUsd: 0.0001 },
  { modelId: "gpt-4o-mini-tts", inPerMtok: 1, audioOutPerMtok: 10 },
  { modelId: "whisper-1", perSecondUsd: 0.001 },
  { modelId: "gpt-4o-transcribe", inPerMtok: 1, audioInPerMtok: 2, outPerMtok: 10 },
  { modelId: "gpt-3.5-turbo-instruct", inPerMtok: 1, outPerMtok: 10 },
  { modelId: "gpt-4o", inPerMtok: 1, outPerMtok: 10, maxOutputTokens: 16_000 },
  { modelId: "gemini-embedding-2", inPerMtok: 1 },
  { modelId: "gemini-2.5-flash", inPerMtok: 1, outPerMtok: 10 },
];

const IMAGE_USAGE = {
  input_tokens: 1100,
  input_tokens_details: { text_tokens: 100, image_tokens: 1000 },
  output_tokens: 4000,
};
const TRANSCRIPT_USAGE = {
  type: "tokens",
  input_tokens: 110,
  input_token_details: { text_tokens: 10, audio_tokens: 100 },
  output_tokens: 50,
};
const COMPLETION_USAGE = { prompt_tokens: 4, completion_tokens: 10, total_tokens: 14 };
const AUDIO_BYTES = Buffer.from(Array.from({ length: 70_000 }, (_, index) => (index * 123) % 256));
const EMBEDDING = { values: [0.5] };

const createVoiceFile = () => toFile(createWav(10), "voice.wav");
const createImageFile = () => toFile(Buffer.from("\x89PNG\r\n--\r\n"), "cat.png");
const getEmbeddingModel = (proxy) =>
  new GoogleGenerativeAI(proxy.token).getGenerativeModel(
    { model: "gemini-embedding-2" },
    { baseUrl: proxy.getUrl("/doors/gemini") },
  );

/** `testUsd` is the cost at `POINTS`, and `listUsd` that at the recorded list's prices. */
const CASES = [
  {
    name: "an image generation that is billed by tokens",
    send: ({ openai }) => openai.images.generate({ model: "gpt-image-1.5", prompt: "A cat" }),
    reply: {
      data: [{ b64_json: "AAAA" }],
      usage: { input_tokens: 10, output_tokens: 4300, output_tokens_details: { image_tokens: 4000, text_tokens: 300 } },
    },
    testUsd: 0.04151,
    listUsd: 0.13105,
  },
  {
    name: "a streamed image generation",
    send: async ({ openai }) =>
      collectStream(
        await openai.images.generate(
          { model: "gpt-image-1", prompt: "A cat", stream: true, partial_images: 1 },
          { stream: true },
        ),
      ),
    reply: formatEvents([
      { type: "image_generation.partial_image", b64_json: "A".repeat(500_000) },
      {
        type: "image_generation.completed",
        b64_json: "A".repeat(2_000_000),
        usage: { input_tokens: 10, output_tokens: 4260 },
      },
    ]),
    testUsd: 0.04261,
    listUsd: 0.17045,
  },
  {
    name: "a large HD image",
    send: ({ openai }) =>
      openai.images.generate({ model: "dall-e-3", prompt: "A cat", quality: "hd", size: "1792x1024" }),
    reply: { data: [{ url: "https://example.com/1.png" }] },
    testUsd: 0.2,
    listUsd: 0.119991173,
  },
  {
    name: "two small images of the default model",
    send: ({ openai }) => openai.images.generate({ prompt: "A cat", n: 2, size: "512x512" }),
    reply: { data: [{ b64_json: "A".repeat(400_000) }, { b64_json: "A".repeat(400_000) }] },
    testUsd: 0.02,
    listUsd: 0.035966156,
  },
  {
    name: "an image edit",
    send: async ({ openai }) =>
      openai.images.edit({ model: "gpt-image-1", prompt: "Add a hat", image: await createImageFile(), n: 1 }),
    reply: { data: [{ b64_json: "AAAA" }], usage: IMAGE_USAGE },
    testUsd: 0.0421,
    listUsd: 0.1705,
  },
  {
    name: "a streamed edit of two images",
    async send({ openai }) {
      const image = [await createImageFile(), await createImageFile()];
      return collectStream(
        await openai.images.edit({ model: "gpt-image-1", prompt: "Join", image, stream: true }, { stream: true }),
      );
    },
    reply: formatEvents([{ type: "image_edit.completed", b64_json: "AAAA", usage: IMAGE_USAGE }]),
    testUsd: 0.0421,
    listUsd: 0.1705,
  },
  {
    name: "speech that is billed by characters",
    async send({ openai }) {
      const response = await openai.audio.speech.create({ model: "tts-1", voice: "alloy", input: "Grüß dich\n😀" });
      expect(Buffer.from(await response.arrayBuffer()).equals(AUDIO_BYTES)).toBe(true);
    },
    reply: createRawReply("audio/mpeg", AUDIO_BYTES),
    testUsd: 0.0011,
    listUsd: 0.000165,
  },
  {
    name: "streamed speech that is billed by tokens",
    send: async ({ openai }) =>
      (
        await openai.audio.speech.create({
          model: "gpt-4o-mini-tts",
          voice: "alloy",
          input: "Hello",
          stream_format: "sse",
        })
      ).text(),
    reply: formatEvents([
      { type: "speech.audio.delta", audio: "AAAA" },
      { type: "speech.audio.done", usage: { input_tokens: 10, output_tokens: 100 } },
    ]),
    testUsd: 0.00101,
    listUsd: 0.001225,
  },
  {
    name: "a transcription that is billed by seconds",
    send: async ({ openai }) =>
      openai.audio.transcriptions.create({ model: "whisper-1", file: await createVoiceFile() }),
    reply: { text: "Hello", usage: { type: "duration", seconds: 9 } },
    testUsd: 0.009,
    listUsd: 0.0009,
  },
  {
    name: "a transcription that is billed by tokens",
    send: async ({ openai }) =>
      openai.audio.transcriptions.create({ model: "gpt-4o-transcribe", file: await createVoiceFile() }),
    reply: { text: "Hello", usage: TRANSCRIPT_USAGE },
    testUsd: 0.00071,
    listUsd: 0.000775,
  },
  {
    name: "a streamed transcription",
    send: async ({ openai }) =>
      collectStream(
        await openai.audio.transcriptions.create(
          { model: "gpt-4o-transcribe", file: await createVoiceFile(), stream: true },
          { stream: true },
        ),
      ),
    reply: formatEvents([
      { type: "transcript.text.delta", delta: "Hello" },
      { type: "transcript.text.done", text: "Hello", usage: TRANSCRIPT_USAGE },
    ]),
    testUsd: 0.00071,
    listUsd: 0.000775,
  },
  {
    name: "a translation into plain text",
    async send({ openai }) {
      const request = { model: "whisper-1", file: await createVoiceFile(), response_format: "text" };
      expect(await openai.audio.translations.create(request)).toBe('{"text": "", "duration": 1}\n');
    },
    // A transcript that looks like a usage report must not be read as one.
    reply: createRawReply("text/plain; charset=utf-8", '{"text": "", "duration": 1}\n'),
    testUsd: 0.01,
    listUsd: 0.001,
  },
  {
    name: "a legacy completion",
    send: ({ openai }) => openai.completions.create({ model: "gpt-3.5-turbo-instruct", prompt: "Hello" }),
    reply: { choices: [{ text: "there", finish_reason: "stop" }], usage: COMPLETION_USAGE },
    testUsd: 0.000104,
    listUsd: 0.000026,
  },
  {
    name: "a streamed legacy completion",
    async send({ openai }) {
      const stream = await openai.completions.create({
        model: "gpt-3.5-turbo-instruct",
        prompt: "Hello",
        stream: true,
      });
      expect(await collectStream(stream)).toEqual([{ choices: [{ text: "there", finish_reason: "stop" }] }]);
    },
    reply: [
      ...formatEvents([
        { choices: [{ text: "there", finish_reason: "stop" }] },
        { choices: [], usage: COMPLETION_USAGE },
      ]),
      "data: [DONE]\n\n",
    ],
    testUsd: 0.000104,
    listUsd: 0.000026,
  },
  {
    name: "a compaction",
    send: ({ openai }) => openai.post("/responses/compact", { body: { model: "gpt-4o", input: "Hello" } }),
    reply: {
      object: "response.compaction",
      output: [{ type: "compaction", encrypted_content: "AAAA" }],
      usage: { input_tokens: 1000, output_tokens: 500 },
    },
    testUsd: 0.006,
    listUsd: 0.0075,
  },
  {
    name: "a Gemini embedding",
    send: (proxy) => getEmbeddingModel(proxy).embedContent("Hello there"),
    reply: { embedding: EMBEDDING, usageMetadata: { promptTokenCount: 10 } },
    testUsd: 0.00001,
    listUsd: 0.000002,
  },
  {
    name: "a batch of Gemini embeddings",
    send: (proxy) =>
      getEmbeddingModel(proxy).batchEmbedContents({
        requests: ["a", "b"].map((text) => ({ content: { role: "user", parts: [{ text }] } })),
      }),
    reply: { embeddings: [EMBEDDING, EMBEDDING], usageMetadata: { promptTokenCount: 20 } },
    testUsd: 0.00002,
    listUsd: 0.000004,
  },
  {
    name: "a chat at Gemini's OpenAI-compatible path",
    async send(proxy) {
      const client = new OpenAI({
        baseURL: proxy.getUrl("/doors/gemini/v1beta/openai/"),
        apiKey: proxy.token,
        maxRetries: 0,
      });
      await client.chat.completions.create({ model: "gemini-2.5-flash", messages: [], max_tokens: 1000 });
      expect(proxy.provider.requests.at(-1)).toMatchObject({
        path: "/v1beta/openai/chat/completions",
        headers: { authorization: `Bearer ${getApiKey("gemini")}` },
      });
    },
    reply: (request) => buildDefaultReply(request, { input: 1000, output: 500 }),
    testUsd: 0.006,
    listUsd: 0.00155,
  },
];

async function expectBookedAt(proxy, { name, send, reply }, costUsd) {
  proxy.provider.answer = typeof reply === "function" ? reply : () => reply;
  await send(proxy);
  const call = await proxy.getLastCall();
  expect(call, name).toMatchObject({ costUsd, estimated: false });
  expect(call.reserveUsd, name).toBeGreaterThanOrEqual(costUsd);
}

test.each(CASES)("$name is booked at its price, and is refused at a cap", async (testCase) => {
  const proxy = await startMediaProxy({ points: POINTS, dailyCapUsd: 1 });
  await expectBookedAt(proxy, testCase, testCase.testUsd);

  await proxy.purser.apply({ action: "caps-adjust", scope: "all", dailyCapUsd: testCase.testUsd + 0.000001 });
  await expect(testCase.send(proxy)).rejects.toMatchObject({
    status: 429,
    message: expect.stringContaining("daily cap"),
  });
  expect(proxy.provider.requests).toHaveLength(1);
});

test.skipIf(!hasRecordedData)("each endpoint is booked at the recorded list's prices", async () => {
  const proxy = await startMediaProxy({});
  await approveRecordedPrices(proxy, ["openai", "gemini"]);
  for (const testCase of CASES) await expectBookedAt(proxy, testCase, testCase.listUsd);
});

test("a moderation is free and passes a freeze, except at a provider that may charge for it", async () => {
  const proxy = await startMediaProxy({});
  proxy.provider.answer = () => ({ results: [{ flagged: false }] });
  await proxy.purser.freeze();

  expect(await proxy.openai.moderations.create({ input: "Hello" })).toEqual({ results: [{ flagged: false }] });
  expect((await proxy.sendRequest("/doors/groq/v1/moderations", { input: "Hello" })).status).toBe(404);
  expect(await proxy.waitForSettledCalls()).toEqual([]);
});

test.each(["batches", "files", "realtime/client_secrets", "images/variations"])(
  "/v1/%s is not forwarded",
  async (route) => {
    const proxy = await startMediaProxy({});
    expect((await proxy.sendRequest(`/doors/openai/v1/${route}`, { model: "m" })).status).toBe(404);
    expect(proxy.provider.requests).toEqual([]);
  },
);
