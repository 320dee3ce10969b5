import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { parseLiteLlmEntries } from "../../../src/reporting/price-feeds/litellm-format";
import { hasRecordedData, RECORDED_DATA_DIRECTORY } from "../../support/helpers";
import { buildDefaultReply } from "../../support/provider-replies";
import { startProxy } from "../proxy-fixture";
import { callUntilRefused, getSpentUsd, runConcurrentCalls } from "./support";

/** For each recorded model that the price list lacks, the nearest model that it has. */
const NEAREST_MODELS = {
  "claude-opus-5-6": "claude-opus-5",
  "claude-haiku-5-5": "claude-haiku-4-5",
  "gpt-6.3-astra": "gpt-5.6-sol",
};

const readJson = (name) => JSON.parse(fs.readFileSync(path.join(RECORDED_DATA_DIRECTORY, name), "utf8"));
const CLIENT_FILES = hasRecordedData ? fs.readdirSync(path.join(RECORDED_DATA_DIRECTORY, "clients")) : ["none"];
const LIST_ENTRIES = hasRecordedData ? parseLiteLlmEntries(readJson("litellm-prices.json")) : [];

const getModelId = ({ url, body }) => body.model ?? /models\/([^:]+)/.exec(url)[1];

function findPricePoint(modelId) {
  const { point } = LIST_ENTRIES.find(
    ({ provider, point }) =>
      ["openai", "anthropic", "gemini"].includes(provider) && point?.modelId === (NEAREST_MODELS[modelId] ?? modelId),
  );
  return { ...point, modelId };
}

/**
 * The provider counts a token for each 4 bytes of a request, caches nothing, and writes `outputTokens` or the limit.
 * Its response and item have the ids that the recorded requests refer to.
 */
async function startForClient(file, dailyCapUsd, outputTokens = 1000) {
  const requests = readJson(`clients/${file}`);
  const points = [...new Set(requests.map(getModelId))].map(findPricePoint);
  const proxy = await startProxy({ points, dailyCapUsd });
  proxy.provider.answer = (request) => {
    const output = Math.min(outputTokens, request.json.max_output_tokens ?? Infinity);
    const reply = buildDefaultReply(request, { input: Math.ceil(request.body.length / 4), output });
    const setIds = (text) => text.replaceAll("resp_1", "xxxxxxx").replace('"output":[{', '"output":[{"id":"xxxx",');
    return Array.isArray(reply) ? reply.map(setIds) : JSON.parse(setIds(JSON.stringify(reply)));
  };
  function sendRecordedRequest(index) {
    const { url, body, headers } = requests.at(index % requests.length);
    const keptHeaders = Object.entries(headers).filter(([name]) => !/^(host|content-length|authorization)$/.test(name));
    return proxy.sendRequest(url, body, { headers: Object.fromEntries(keptHeaders) });
  }
  return { proxy, points, sendRecordedRequest };
}

describe.skipIf(!hasRecordedData).each(CLIENT_FILES)("the recorded client %s", (file) => {
  test("makes its first two calls under a $1 cap", async () => {
    const { sendRecordedRequest } = await startForClient(file, 1);
    for (const index of [0, 1]) expect(await sendRecordedRequest(index)).toMatchObject({ status: 200 });
  });

  test("spends at least 90% of a $5 cap", async () => {
    const { proxy, points, sendRecordedRequest } = await startForClient(file, 5);
    // Only the end of the budget can refuse a call, so one declared call spends most of it.
    const { modelId, outPerMtok } = points[0];
    const door = readJson(`clients/${file}`)[0].url.split("/")[2];
    const outputTokens = Math.floor(((outPerMtok < 5 ? 4.9 : 4) * 1e6) / outPerMtok);
    const { reserveId } = (await proxy.purser.reserve({ door, modelId, maxOutputTokens: outputTokens })).body;
    await proxy.purser.settle({ reserveId, outputTokens });

    const { refusedReply } = await callUntilRefused(sendRecordedRequest);
    const spentUsd = await getSpentUsd(proxy);
    expect(refusedReply.refusal).toBe("cap-exceeded");
    expect(spentUsd).toBeGreaterThanOrEqual(4.5);
    expect(spentUsd).toBeLessThanOrEqual(5);
  });

  test("runs four times at once under a $5 cap after one trial, with replies that take 60 s", async () => {
    const { proxy, sendRecordedRequest } = await startForClient(file, 5);
    const runFourClients = (index) =>
      runConcurrentCalls(proxy, 4, () => sendRecordedRequest(index), { roundSeconds: 60 });
    const runs = [await runFourClients(0), await runFourClients(1), await runFourClients(-1)];
    expect(runs.flatMap(({ replies }) => replies.map(({ status }) => status))).toEqual(Array(12).fill(200));
    expect(runs[2].roundSizes).toEqual([4]);
  });
});
