// Compares the byte-level fast path for deltas with parsing every event.
import fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { JsonNode } from "../../src/lib/json/json-node";
import { anthropicMessages } from "../../src/providers/endpoints/anthropic-messages";
import { geminiGenerate } from "../../src/providers/endpoints/gemini-generate";
import { openAiChat } from "../../src/providers/endpoints/openai-chat";
import { openAiResponses } from "../../src/providers/endpoints/openai-responses";
import { buildRequestProfile } from "../../src/providers/endpoints/request-profile";
import { resolveProvider } from "../../src/providers/registry";
import { SseReader } from "../../src/proxy/response/sse-reader";
import { hasRecordedData, RECORDED_DATA_DIRECTORY } from "../support/helpers";
import { buildRealisticStream } from "../support/realistic-streams";
import { feedChunks } from "./chunks";

const ENDPOINTS = { chat: openAiChat, responses: openAiResponses, messages: anthropicMessages, gemini: geminiGenerate };
const FORMATS = Object.keys(ENDPOINTS);
const provider = resolveProvider({ name: "local", wire: "openai", baseUrl: "http://127.0.0.1" });

async function createMeterFactory(format) {
  const body = await JsonNode.parseObject(Buffer.from('{"stream":true}'));
  const route = "/models/m:streamGenerateContent";
  const profile = await buildRequestProfile(ENDPOINTS[format], { body, route, headers: {} });
  return () => ENDPOINTS[format].createMeter({ profile, provider, modelId: "m" });
}

function readStream(meter, bytes, offsets) {
  const output = feedChunks(new SseReader(meter, true), bytes, offsets).toString("latin1");
  return JSON.stringify({ ...meter, context: undefined, output });
}

const readWithFullParse = (meter, bytes) => readStream(Object.assign(meter, { getDeltaFields() {} }), bytes, []);

test.each(FORMATS)("%s: a long stream is metered exactly with few parsed events", async (format) => {
  const createMeter = await createMeterFactory(format);
  const words = Array.from({ length: 500 }, (_, index) => [" word", '"\n', "é🧊", "\u0001"][index % 4]);
  const bytes = Buffer.from(buildRealisticStream(format, words).join(""));
  const meter = createMeter();
  const read = vi.spyOn(meter, "read");

  expect(readStream(meter, bytes, [1000, 20_000, 40_000])).toBe(readWithFullParse(createMeter(), bytes));
  expect(meter).toMatchObject({ hasFinalUsage: true, contentBytes: Buffer.byteLength(words.join("")) });
  expect(read.mock.calls.length).toBeLessThan(12);
});

test.each(FORMATS)("%s: the result is that of a full parse for every split and every cut", async (format) => {
  const createMeter = await createMeterFactory(format);
  const bytes = Buffer.from(buildRealisticStream(format, ["a", 'b"\\', "é", "", "cd", "e"]).join(""));
  const expected = readWithFullParse(createMeter(), bytes);

  expect(readStream(createMeter(), bytes, [...bytes.keys()])).toBe(expected);
  for (const offset of bytes.keys()) {
    const prefix = bytes.subarray(0, offset);
    expect(readStream(createMeter(), bytes, [offset])).toBe(expected);
    expect(readStream(createMeter(), prefix, [])).toBe(readWithFullParse(createMeter(), prefix));
  }
});

test.each(FORMATS)("%s: the result is that of a full parse for any text, damage and chunks", async (format) => {
  const createMeter = await createMeterFactory(format);
  const insertedText = fc.constantFrom(...'"\\\n\r}{,:u09 \0\xff', "", '","content":"x', '","text":"x', "99999999999");
  const mutations = fc.array(fc.tuple(fc.nat(), fc.nat(2), insertedText), { maxLength: 4 });
  const words = fc.array(fc.oneof(fc.asciiString(), fc.fullUnicodeString()), { minLength: 3, maxLength: 12 });

  const checkAgreement = (words, mutations, cutBytes, offsets) => {
    let text = Buffer.from(buildRealisticStream(format, words).join("")).toString("latin1");
    // Half of the mutations are placed next to a quote, where the variable values start and end.
    for (const [seed, removedCount, inserted] of mutations) {
      const index = seed % 2 === 0 ? seed % text.length : text.indexOf('"', seed % text.length) + (seed % 3);
      text = text.slice(0, index) + inserted + text.slice(index + removedCount);
    }
    const bytes = Buffer.from(text.slice(0, text.length - cutBytes), "latin1");
    expect(readStream(createMeter(), bytes, offsets)).toBe(readWithFullParse(createMeter(), bytes));
  };
  const offsets = fc.array(fc.nat(), { maxLength: 20 });
  fc.assert(fc.property(words, mutations, fc.nat(1200), offsets, checkAgreement), { seed: 1, numRuns: 1500 });
});

test.skipIf(!hasRecordedData)("each recorded stream has the result of a full parse, whole and cut", async () => {
  const directory = path.join(RECORDED_DATA_DIRECTORY, "streams");
  const formatsByApi = { anthropic: "messages", google: "gemini", "openai/responses": "responses" };
  const streams = JSON.parse(fs.readFileSync(path.join(directory, "expected.json"), "utf8"));
  for (const [name, { api }] of Object.entries(streams)) {
    const createMeter = await createMeterFactory(formatsByApi[api] ?? "chat");
    const stream = fs.readFileSync(path.join(directory, name));
    for (const share of [0.3, 0.6, 1]) {
      const bytes = stream.subarray(0, stream.length * share);
      const offsets = fc.sample(fc.nat(), { seed: 1, numRuns: 20 });
      expect(readStream(createMeter(), bytes, offsets), name).toBe(readWithFullParse(createMeter(), bytes));
    }
  }
});
