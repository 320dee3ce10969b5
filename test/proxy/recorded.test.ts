import fs from "node:fs";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { countInputTokens, countOutputTokens } from "../../src/domain/pricing/usage";
import { JsonNode } from "../../src/lib/json/json-node";
import { anthropicMessages } from "../../src/providers/endpoints/anthropic-messages";
import { geminiGenerate } from "../../src/providers/endpoints/gemini-generate";
import { openAiChat } from "../../src/providers/endpoints/openai-chat";
import { openAiResponses } from "../../src/providers/endpoints/openai-responses";
import { buildRequestProfile } from "../../src/providers/endpoints/request-profile";
import { resolveProvider } from "../../src/providers/registry";
import { SseReader } from "../../src/proxy/response/sse-reader";
import { startStream } from "../support/fake-provider";
import { hasRecordedData, RECORDED_DATA_DIRECTORY } from "../support/helpers";
import { splitAtOffsets, feedChunks } from "./chunks";
import { MODEL_M_WITH_LIMITS, startProxy } from "./proxy-fixture";

const ENDPOINT_NAMES_BY_API = {
  anthropic: "messages",
  google: "gemini",
  groq: "groq",
  "openai/chat": "chat",
  "openai/responses": "responses",
  "openai/embeddings": "embeddings",
  "openrouter/chat": "openrouter",
};
const ENDPOINTS_BY_API = { anthropic: anthropicMessages, google: geminiGenerate, "openai/responses": openAiResponses };

const readRecording = (name) => fs.readFileSync(path.join(RECORDED_DATA_DIRECTORY, name));
const listStreams = () =>
  Object.entries(JSON.parse(readRecording("streams/expected.json"))).map(([name, expected]) => ({
    name,
    bytes: readRecording(`streams/${name}`),
    ...expected,
  }));

/** Nano-dollars at model m's rates. */
const calculateNanos = (input, output, cached = 0, written = 0) =>
  (input - cached - written) * 1000 + cached * 100 + written * 1250 + output * 10_000;

const countTokens = (usage) => ({ inputTokens: countInputTokens(usage), outputTokens: countOutputTokens(usage) });

describe.skipIf(!hasRecordedData)("recorded provider traffic", () => {
  test("every recorded usage is booked exactly", async () => {
    const records = String(readRecording("usages.jsonl"))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const mediaRates = { audioInPerMtok: 1, audioOutPerMtok: 10, imageOutPerMtok: 10, tiers: { priority: 1, us: 1 } };
    const proxy = await startProxy({
      dailyCapUsd: 1000,
      points: [{ ...MODEL_M_WITH_LIMITS, ...mediaRates, perSearchUsd: 0 }],
    });
    proxy.provider.answer = ({ headers }) => records[headers["x-record"]].body;
    const ids = [];
    for (const [index, { api }] of records.entries())
      ids.push(
        (await proxy.callEndpoint(ENDPOINT_NAMES_BY_API[api], {}, { headers: { "x-record": index } })).headers[
          "x-purser-reserve-id"
        ],
      );

    const calls = new Map((await proxy.waitForSettledCalls()).map((call) => [call.reserveId, call]));
    expect(calls.size).toBe(records.length);
    records.forEach(({ body, expected }, index) => {
      const { input_tokens: inputTokens = 0, output_tokens: outputTokens = 0 } = expected;
      const { cost = 0, is_byok, cost_details } = body.usage ?? {};
      const statedUsd = cost + (is_byok ? cost_details.upstream_inference_cost : 0);
      const tokensUsd =
        calculateNanos(inputTokens, outputTokens, expected.cache_read_tokens, expected.cache_write_tokens) / 1e9;
      const costUsd = expect.closeTo(Math.max(statedUsd, tokensUsd), 8);
      expect(calls.get(ids[index]), JSON.stringify(body)).toMatchObject({ inputTokens, outputTokens, costUsd });
    });
  });

  test("every recorded stream is metered exactly for any chunk boundaries", async () => {
    const provider = resolveProvider({ name: "local", wire: "openai", baseUrl: "http://127.0.0.1" });
    const empty = await JsonNode.parseObject(Buffer.from("{}"));
    for (const {
      name,
      bytes,
      api,
      inputTokens,
      outputTokens,
      cachedInputTokens = 0,
      iterations = [],
    } of listStreams()) {
      const endpoint = ENDPOINTS_BY_API[api] ?? openAiChat;
      const profile = await buildRequestProfile(endpoint, {
        body: empty,
        route: "/models/m:streamGenerateContent",
        headers: {},
      });
      const checkMetering = (offsets) => {
        const meter = endpoint.createMeter({ profile, provider, modelId: "m" });
        feedChunks(new SseReader(meter, false), bytes, offsets);
        if (inputTokens === null)
          return void expect(meter, name).toMatchObject({ hasFinalUsage: false, hasFailed: true });
        expect(meter.hasFinalUsage, name).toBe(true);
        expect(countTokens(meter.usage), name).toEqual({ inputTokens, outputTokens });
        expect(meter.usage.cachedInput ?? 0, name).toBe(cachedInputTokens);
        expect(
          meter.extraPasses.map(({ modelId, usage }) => ({ model: modelId, ...countTokens(usage) })),
          name,
        ).toEqual(iterations.map(({ type, ...pass }) => pass));
      };
      checkMetering([...bytes.keys()]);
      const offsets = fc.array(fc.nat(), { minLength: 1, maxLength: 200, size: "max" });
      fc.assert(fc.property(offsets, checkMetering), { seed: 1, numRuns: 10 });
    }
  });

  test("every recorded stream reaches its client byte for byte, and is booked", async () => {
    const proxy = await startProxy();
    for (const { name, bytes, api, inputTokens, outputTokens } of listStreams()) {
      proxy.provider.answer = async (_, response) => {
        startStream(response);
        for (const chunk of splitAtOffsets(bytes, fc.sample(fc.nat(bytes.length), { seed: 2, numRuns: 30 })))
          await setImmediate(response.write(chunk));
        response.end();
      };
      const fields = { stream: true, stream_options: { include_usage: true } };
      expect(
        (await proxy.callEndpoint(api === "google" ? "geminiStream" : ENDPOINT_NAMES_BY_API[api], fields)).text,
        name,
      ).toBe(String(bytes));
      expect((await proxy.waitForSettledCalls())[0], name).toMatchObject(
        inputTokens === null ? { estimated: true } : { inputTokens, outputTokens },
      );
    }
  });
});
