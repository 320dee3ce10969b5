import fc from "fast-check";
import { expect, test } from "vitest";
import { PurserError } from "../../src/lib/errors";
import { JsonEdits } from "../../src/lib/json/json-edits";
import { JsonNode } from "../../src/lib/json/json-node";
import { JsonScanner } from "../../src/lib/json/json-scanner";
import { countStringBytes } from "../../src/lib/json/json-value";
import { PROTOCOLS } from "../../src/providers/endpoints/protocols";
import { buildRequestProfile } from "../../src/providers/endpoints/request-profile";
import { resolveProvider } from "../../src/providers/registry";
import { JsonReader } from "../../src/proxy/response/json-reader";
import { KeyMask } from "../../src/proxy/response/key-mask";
import { SseReader } from "../../src/proxy/response/sse-reader";
import { feedChunks } from "./chunks";

const SEEDED = { seed: 20240701, numRuns: 300 };
const chunkOffsets = fc.array(fc.nat(), { maxLength: 30 });
const jsonObject = fc.dictionary(fc.string(), fc.unicodeJsonValue({ maxDepth: 3 }), { maxKeys: 4 });
const roundTrip = (value) => JSON.parse(JSON.stringify(value));

function runsWithoutInputError(operation) {
  try {
    return operation(), true;
  } catch (error) {
    if (error instanceof PurserError || error instanceof SyntaxError) return false;
    throw error;
  }
}

function createRecordingMeter() {
  const documents = [];
  return {
    documents,
    read: (document) => (documents.push(document), document.hide === true),
    markComplete() {},
    contentBytes: 0,
  };
}

test("the scanner accepts exactly what JSON.parse accepts, at any step size", () => {
  const mutation = fc.tuple(
    fc.nat(),
    fc.nat(2),
    fc.stringOf(fc.constantFrom(...'{}[]",:\\u0-1.eE+ \n\x01\x7fétn'), { maxLength: 2 }),
  );
  const checkAgreement = (value, indent, mutations, step) => {
    let characters = [...JSON.stringify(value, null, indent)];
    for (const [index, removedCount, inserted] of mutations)
      characters = characters.toSpliced(index % (characters.length + 1), removedCount, inserted);
    const text = characters.join("");
    const isAccepted = runsWithoutInputError(() => {
      for (const scanner = new JsonScanner(Buffer.from(text)); !scanner.advance(step); );
    });
    expect(isAccepted, text).toBe(runsWithoutInputError(() => JSON.parse(text)));
  };
  const value = fc.oneof(
    fc.unicodeJsonValue({ maxDepth: 3 }),
    fc.fullUnicodeString({ size: "medium" }),
    fc.asciiString({ size: "medium" }),
  );
  fc.assert(
    fc.property(
      value,
      fc.nat(2),
      fc.array(mutation, { maxLength: 2 }),
      fc.integer({ min: 1, max: 50 }),
      checkAgreement,
    ),
    { ...SEEDED, numRuns: 3000 },
  );
});

test("an edit sets its member and leaves the rest as JSON.parse reads it", async () => {
  const name = fc.constantFrom("a", "b", "c");
  const body = fc.dictionary(
    name,
    fc.oneof(fc.unicodeJsonValue({ maxDepth: 0 }), fc.dictionary(name, fc.unicodeJsonValue())),
  );
  const checkEdits = async (value, indent, text) => {
    const edits = new JsonEdits(await JsonNode.parseObject(Buffer.from(JSON.stringify(value, null, indent))));
    edits.set(["a"], text);
    edits.set(["b", "c"], 7);
    const b = typeof value.b === "object" && !Array.isArray(value.b) ? value.b : {};
    const bytes = Buffer.concat(edits.apply());
    expect(JSON.parse(bytes.toString())).toEqual(roundTrip({ ...value, a: text, b: { ...b, c: 7 } }));
    expect((await JsonNode.parseObject(bytes)).get("a").text).toBe(text);
  };
  await fc.assert(fc.asyncProperty(body, fc.nat(2), fc.fullUnicodeString(), checkEdits), SEEDED);
});

test("events are read, forwarded and hidden identically for any chunk boundaries", () => {
  const event = fc.record({
    data: jsonObject,
    hide: fc.boolean(),
    indent: fc.nat(1),
    before: fc.constantFrom("", ": ping\n", "event: x\n", ": ping\n\n"),
  });
  const checkDocuments = (events, newline, hidesUsage, offsets) => {
    const documents = events.map(({ data, hide }) => roundTrip({ ...data, hide }));
    const texts = events.map(({ before, indent }, index) =>
      `${before}${JSON.stringify(documents[index], null, indent).replace(/^(?<![\u2028\u2029])/gm, "data: ")}\n\n`.replaceAll(
        "\n",
        newline,
      ),
    );
    const expectedTexts = texts.map((text, index) => {
      const { hide, before } = events[index];
      return hidesUsage && hide ? (before.endsWith("\n\n") ? before.replaceAll("\n", newline) : "") : text;
    });
    const meter = createRecordingMeter();
    expect(feedChunks(new SseReader(meter, hidesUsage), Buffer.from(texts.join("")), offsets).toString()).toBe(
      expectedTexts.join(""),
    );
    expect(meter.documents).toEqual(documents);
  };
  fc.assert(
    fc.property(
      fc.array(event, { maxLength: 5 }),
      fc.constantFrom("\n", "\r\n"),
      fc.boolean(),
      chunkOffsets,
      checkDocuments,
    ),
    SEEDED,
  );
});

test("a JSON object or list is read identically for any chunk boundaries", () => {
  const checkDocuments = (response, indent, offsets) => {
    const meter = createRecordingMeter();
    feedChunks(new JsonReader(meter), Buffer.from(JSON.stringify(response, null, indent)), offsets);
    expect(meter.documents).toEqual(roundTrip([response].flat()));
  };
  fc.assert(
    fc.property(fc.oneof(jsonObject, fc.array(jsonObject, { maxLength: 4 })), fc.nat(2), chunkOffsets, checkDocuments),
    SEEDED,
  );
});

test("compaction drops only the tails of very long lists", () => {
  const long = Array(3000).fill({ text: '"]},\\'.repeat(100) });
  const usage = { details: [1, 2, 3] };
  const bytes = Buffer.from(JSON.stringify({ choices: [{ long, after: 1 }], usage }));
  const checkDocuments = (offsets) => {
    const meter = createRecordingMeter();
    feedChunks(new JsonReader(meter), bytes, offsets);
    expect(meter.documents[0].usage).toEqual(usage);
    expect(meter.documents[0].choices[0].after).toBe(1);
    expect(meter.documents[0].choices[0].long.length).toBeLessThan(1600);
  };
  fc.assert(fc.property(chunkOffsets, checkDocuments), { ...SEEDED, numRuns: 5 });
});

test("a key is masked for any chunk boundaries, and other bytes are unchanged", () => {
  const key = "sk-sk-key";
  const checkMasking = (text, offsets) => {
    expect(feedChunks(new KeyMask(Buffer.from(key)), Buffer.from(text), offsets).toString()).toBe(
      text.replaceAll(key, "*********"),
    );
  };
  fc.assert(fc.property(fc.stringOf(fc.constantFrom(key, "sk-", "s", "key", " ")), chunkOffsets, checkMasking), SEEDED);
});

const MEMBER_NAMES =
  `type usage usageMetadata choices candidates delta message response output item content parts error x_groq
  prompt_tokens completion_tokens input_tokens output_tokens promptTokenCount iterations cost id model messages input
  contents tools source image_url cache_control max_tokens generationConfig stream stream_options file`.split(/\s+/);
const TYPE_NAMES = [
  "message",
  "message_start",
  "message_delta",
  "content_block_delta",
  "response.completed",
  "namespace",
];

test("a request or response of any shape causes no programming error and no invalid count", async () => {
  const values = [fc.constantFrom(...TYPE_NAMES, null, true), fc.integer(), fc.double(), fc.nat(9)];
  const document = fc.object({ key: fc.constantFrom(...MEMBER_NAMES), values, maxDepth: 3, maxKeys: 12 });
  const endpoints = Object.values(PROTOCOLS).flatMap((protocol) => protocol.endpoints);
  const provider = resolveProvider({ name: "local", wire: "openai", baseUrl: "http://127.0.0.1" });
  const buildProfile = async (endpoint, value) => {
    const body = await JsonNode.parseObject(Buffer.from(JSON.stringify(value)));
    const route = ["/models/m:streamGenerateContent", "/models/m:embedContent"].find((route) =>
      endpoint.routePattern.test(route),
    );
    return buildRequestProfile(endpoint, { body, route: route ?? "", headers: {} });
  };
  const minimalBody = { image: { image_url: "data:image/png;base64,AA==" }, input: "a", prompt: "a" };
  const checkEndpoints = async (value) => {
    for (const endpoint of endpoints) {
      if (!endpoint.requiresForm)
        await buildProfile(endpoint, value).catch((error) => expect(error).toBeInstanceOf(PurserError));
      const profile = await buildProfile(endpoint.requiresForm ? endpoints[0] : endpoint, minimalBody);
      const meter = endpoint.createMeter({ profile, provider, modelId: "m" });
      meter.read(roundTrip(value));
      for (const count of Object.values(meter.usage)) expect(Number.isSafeInteger(count) && count >= 0).toBe(true);
    }
  };
  await fc.assert(fc.asyncProperty(document, checkEndpoints), SEEDED);
});

test.each([
  ["a JSON response", (meter) => new JsonReader(meter), (json) => json],
  [
    "an event",
    (meter) => new SseReader(meter, true),
    (json) => `event: done
data: ${json}

`,
  ],
])("%s with a 3 MB string is read in under 1 MB, and forwarded unchanged", (_, createReader, wrap) => {
  const text = '"é'.repeat(750_000);
  const bytes = Buffer.from(wrap(JSON.stringify({ text, usage: { output_tokens: 7 } })));
  const meter = createRecordingMeter();
  const reader = createReader(meter);
  const output = [];
  for (let offset = 0; offset < bytes.length; offset += 65_537) {
    output.push(reader.push(bytes.subarray(offset, offset + 65_537)));
    expect(reader.bufferedBytes).toBeLessThan(1024 * 1024);
  }

  expect(Buffer.concat([...output, reader.end()]).equals(bytes)).toBe(true);
  expect(meter.documents).toEqual([{ text: expect.anything(), usage: { output_tokens: 7 } }]);
  expect(countStringBytes(meter.documents[0].text)).toBe(Buffer.byteLength(JSON.stringify(text)) - 2);
});
