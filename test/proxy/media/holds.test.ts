import { expect, test, vi } from "vitest";
import { MemoryBudget } from "../../../src/proxy/memory-budget";
import { registerCleanup } from "../../support/helpers";
import { MODEL_M_WITH_LIMITS } from "../proxy-fixture";
import { createRawReply, createWav, formatEvents, startMediaProxy } from "./support";

const points = [
  MODEL_M_WITH_LIMITS,
  { modelId: "whisper-1", perSecondUsd: 0.0001 },
  { modelId: "gpt-4o-transcribe", inPerMtok: 2.5, audioInPerMtok: 6, outPerMtok: 10 },
  { modelId: "gpt-4o-mini-tts", inPerMtok: 1, audioOutPerMtok: 12 },
  { modelId: "gpt-image-1", inPerMtok: 5, imageOutPerMtok: 40 },
  { modelId: "dall-e-3", perImageUsd: 0.04, perHdImageUsd: 0.08 },
];

const IMAGES_PATH = "/doors/openai/v1/images/generations";
const buildParts = (file, model = "whisper-1") => [
  ["model", model],
  ["file", file],
];

test.each(["whisper-1", "gpt-4o-transcribe"])(
  "10 s of lossless stereo audio in an unknown format pass a $1 cap at %s",
  async (model) => {
    const proxy = await startMediaProxy({ points, dailyCapUsd: 1 });
    proxy.provider.answer = () => ({ text: "Hello" });
    expect((await proxy.upload(buildParts(Buffer.alloc(1_000_000, 1), model))).status).toBe(200);
  },
);

test("a reply without usage is booked at its hold, as an estimate, unless the request fixes the cost", async () => {
  const proxy = await startMediaProxy({ points });
  const expectBookedAtHold = async (reserveUsd) =>
    expect(await proxy.getLastCall()).toMatchObject({ reserveUsd, costUsd: reserveUsd, estimated: true });

  proxy.provider.answer = createRawReply("text/plain", "Hello");
  await proxy.upload(buildParts(Buffer.alloc(30_000, 1)));
  await expectBookedAtHold(0.004);

  proxy.provider.answer = createRawReply("audio/mpeg", "audio");
  await proxy.openai.audio.speech.create({ model: "gpt-4o-mini-tts", voice: "alloy", input: "Hello", speed: 0.5 });
  await expectBookedAtHold(0.006105);

  proxy.provider.answer = () => ({ data: [{ url: "https://example.com/1.png" }] });
  await proxy.sendRequest(IMAGES_PATH, { model: "dall-e-3", prompt: "A cat", quality: "auto" });
  await expectBookedAtHold(0.08);

  proxy.provider.answer = () => ({ embedding: { values: [1] } });
  await proxy.sendRequest("/doors/gemini/v1beta/models/m:embedContent", { content: { parts: [{ text: "Hello" }] } });
  await expectBookedAtHold(0.00004);
});

test("an image stream that is cut is booked at its hold, and an error status at $0", async () => {
  const proxy = await startMediaProxy({ points });
  const request = { model: "gpt-image-1", prompt: "A cat", n: 2, quality: "low", stream: true };
  proxy.provider.answer = (_request, response) => {
    const [event] = formatEvents([
      { type: "image_generation.completed", usage: { input_tokens: 5, output_tokens: 272 } },
    ]);
    response.writeHead(200, { "content-type": "text/event-stream" }).write(event, () => response.destroy());
  };
  await proxy.sendRequest(IMAGES_PATH, request);
  const cutCall = await proxy.getLastCall();
  expect(cutCall).toMatchObject({ costUsd: cutCall.reserveUsd, estimated: true });

  proxy.provider.answer = (_request, response) => void response.writeHead(400).end();
  await proxy.sendRequest(IMAGES_PATH, request);
  expect(await proxy.getLastCall()).toMatchObject({ costUsd: 0, estimated: false });
});

test("seconds or tokens beyond a hold are booked in full, and raise later holds", async () => {
  const proxy = await startMediaProxy({ points });
  const sendTwice = async (send) => {
    await send();
    const first = await proxy.getLastCall();
    await send();
    expect(first.costUsd).toBeGreaterThan(first.reserveUsd);
    expect((await proxy.getLastCall()).reserveUsd).toBeGreaterThanOrEqual(first.costUsd);
  };

  proxy.provider.answer = () => ({ text: "Hello", usage: { type: "duration", seconds: 600 } });
  await sendTwice(() => proxy.upload(buildParts(createWav(1))));
  proxy.provider.answer = () => ({ data: [{}], usage: { input_tokens: 5, output_tokens: 20_000 } });
  await sendTwice(() => proxy.sendRequest(IMAGES_PATH, { model: "gpt-image-1", prompt: "A cat", quality: "low" }));
});

test("a call without a rate or a bound is refused with what it needs", async () => {
  const proxy = await startMediaProxy({ points });
  const videoPart = { inlineData: { mimeType: "video/mp4", data: "AAAA" } };
  const imagePart = { inlineData: { mimeType: "image/png", data: "AAAA" } };
  const embed = (part) =>
    proxy.sendRequest("/doors/gemini/v1beta/models/m:embedContent", { content: { parts: [part] } });
  const replies = [
    [await proxy.upload(buildParts(createWav(1), "m")), "unknown-price", /perSecondUsd.*audioInPerMtok/],
    [
      await proxy.sendRequest(IMAGES_PATH, { model: "dall-e-3", size: "1792x1024" }),
      "unknown-price",
      /perLargeImageUsd/,
    ],
    [await proxy.callEndpoint("embeddings", { model: "whisper-1" }), "unknown-price", /inPerMtok/],
    [await proxy.callEndpoint("chat", { model: "gpt-image-1" }), "implausible-price", /no output rate/],
    [await embed(imagePart), "unknown-price", /imageInPerMtok/],
    [await embed(videoPart), "unbounded-reservation", /Only text, inline images and inline audio/],
    [
      await proxy.upload([
        ["model", "whisper-1"],
        ["url", "https://example.com/a.mp3"],
      ]),
      "unbounded-reservation",
      /Upload the audio/,
    ],
    [
      await proxy.sendRequest("/doors/openai/v1/responses/compact", { model: "gpt-4o-transcribe" }),
      "unbounded-reservation",
      /--max-output/,
    ],
  ];
  for (const [reply, refusal, message] of replies)
    expect(reply).toMatchObject({ refusal, text: expect.stringMatching(message) });
  expect(proxy.provider.requests).toEqual([]);
});

test("a legacy completion is held for each prompt and choice", async () => {
  const proxy = await startMediaProxy({ points });
  await proxy.sendRequest("/doors/openai/v1/completions", {
    model: "m",
    prompt: ["a", "b", "c"],
    n: 2,
    best_of: 4,
    max_tokens: 1000,
  });
  expect((await proxy.getLastCall()).reserveUsd).toBeCloseTo(0.122, 3);
});

test("a compaction is held at the model's maximum, and gets no output limit", async () => {
  const proxy = await startMediaProxy({ points, dailyCapUsd: 1 });
  await proxy.sendRequest("/doors/openai/v1/responses/compact", { model: "m", input: "Hello" });
  expect(proxy.provider.requests[0].json).toEqual({ model: "m", input: "Hello" });
  expect((await proxy.getLastCall()).reserveUsd).toBeCloseTo(0.642, 3);
});

test("an upload with an unknown field waits for the first call with that field", async () => {
  const proxy = await startMediaProxy({ points });
  const parts = buildParts(createWav(1));
  proxy.provider.answer = () => ({ text: "Hello" });
  await proxy.upload(parts);
  await proxy.waitForSettledCalls();

  let completeCalls;
  const reply = new Promise((resolve) => (completeCalls = () => resolve({ text: "Hello" })));
  proxy.provider.answer = () => reply;
  const uploads = [parts, parts, [...parts, ["premium", "yes"]], [...parts, ["premium", "yes"]]].map((body) =>
    proxy.upload(body),
  );
  await proxy.waitForQueueLength(1);
  completeCalls();
  expect((await Promise.all(uploads)).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
});

test("every entry of a Gemini batch names the model that is priced, also in a chain", async () => {
  const proxy = await startMediaProxy({ points, settings: { chains: { embed: [{ door: "gemini", modelId: "m" }] } } });
  const body = { requests: [{ model: "models/other", content: { parts: [{ text: "Hello" }] } }] };
  proxy.provider.answer = () => ({ embeddings: [{ values: [1] }] });

  expect((await proxy.sendRequest("/doors/gemini/v1beta/models/m:batchEmbedContents", body)).status).toBe(400);
  await proxy.sendRequest("/chains/embed/v1beta/models/other:batchEmbedContents", body);
  expect(proxy.provider.requests).toMatchObject([
    { path: "/v1beta/models/m:batchEmbedContents", json: { requests: [{ model: "models/m" }] } },
  ]);
});

test("a reply with 40 MB of images is metered in a few MB", async () => {
  const proxy = await startMediaProxy({ points });
  const { charge } = MemoryBudget.prototype;
  let peakBytes = 0;
  const spy = vi.spyOn(MemoryBudget.prototype, "charge").mockImplementation(function (lease, addedBytes) {
    charge.call(this, lease, addedBytes);
    peakBytes = Math.max(peakBytes, lease.bytes);
  });
  registerCleanup(() => spy.mockRestore());
  proxy.provider.answer = () => ({ data: Array(10).fill({ b64_json: "A".repeat(4_000_000) }) });

  const { json } = await proxy.sendRequest(IMAGES_PATH, { model: "dall-e-3", prompt: "A cat", n: 10 });
  expect(json.data).toHaveLength(10);
  expect(await proxy.getLastCall()).toMatchObject({ costUsd: 0.4, estimated: false });
  expect(peakBytes).toBeGreaterThan(0);
  expect(peakBytes).toBeLessThan(4_000_000);
});
