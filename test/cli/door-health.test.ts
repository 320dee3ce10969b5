import { expect, test } from "vitest";
import { sendReply, startFakeProvider } from "../support/fake-provider";
import { findFreePort } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";

test("doctor checks each key with a free request, and status and calls show a failing door", async () => {
  const provider = await startFakeProvider();
  provider.answer = ({ headers, path }, response) => {
    const key = headers["x-api-key"] ?? headers["x-goog-api-key"] ?? headers.authorization;
    const status = key.includes("wrong")
      ? path.startsWith("/v1beta")
        ? 400
        : 401
      : key.includes("limited")
        ? 403
        : 200;
    sendReply(response, { data: [] }, status);
  };
  const keys = {
    openai: "wrong-1",
    anthropic: "right-1",
    gemini: "wrong-2",
    openrouter: "right-2",
    groq: "limited",
    xai: "right-3",
  };
  const doors = Object.fromEntries(Object.keys(keys).map((door) => [door, { baseUrl: provider.url }]));
  doors.xai.baseUrl = `http://127.0.0.1:${await findFreePort()}`;
  const env = Object.fromEntries(Object.entries(keys).map(([door, key]) => [`PURSER_KEY_${door.toUpperCase()}`, key]));
  const fixture = await createProcessFixture({ settings: { doors }, env });
  await fixture.start();
  await fixture.goLive({ doors: Object.keys(keys) });
  for (let count = 0; count < 3; count++)
    await fixture.post("/doors/openai/v1/chat/completions", { model: "m", messages: [], max_tokens: 10 });

  const { code, stdout } = await runCli(fixture, ["doctor"]);
  expect(code).toBe(1);
  for (const pattern of [
    /FAIL.*openai rejects PURSER_KEY_OPENAI \(status 401\)/,
    /FAIL.*gemini rejects PURSER_KEY_GEMINI \(status 400\)/,
    /FAIL.*cannot reach door xai/,
    /warn.*PURSER_KEY_GROQ is not verified/,
    /ok.*anthropic accepts/,
    /FAIL.*openai: failing, 100% errors in 3 calls/,
  ])
    expect(stdout).toMatch(pattern);
  expect(stdout).not.toMatch(/wrong-\d|right-\d/);
  expect(
    provider.requests
      .slice(3)
      .map(({ method, path }) => `${method} ${path}`)
      .sort(),
  ).toEqual(["GET /openai/v1/models", "GET /v1/key", "GET /v1/models", "GET /v1/models", "GET /v1beta/models"]);
  const status = await runCli(fixture, ["status"]);
  expect(status.stdout).toMatch(
    /openai: failing, 100% errors in 3 calls, median [\d.]+ m?s; it last answered with status 401/,
  );
  const calls = await runCli(fixture, ["calls"]);
  expect(calls.stdout).toMatch(/settled +401 +[\d.]+ m?s/);
});
