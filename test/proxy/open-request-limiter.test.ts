import { expect, test, vi } from "vitest";
import { OpenRequestLimiter } from "../../src/proxy/open-request-limiter";
import { registerCleanup } from "../support/helpers";
import { ENDPOINTS, startProxy } from "./proxy-fixture";

test("an agent at the limit is refused until one of its requests ends, and another agent is not", () => {
  const limiter = new OpenRequestLimiter(2);
  for (const agent of ["noisy", "noisy", "quiet"]) limiter.acquire(agent);
  expect(() => limiter.acquire("noisy")).toThrow("Agent noisy already has 2 calls open");

  limiter.release("noisy");

  expect(() => limiter.acquire("noisy")).not.toThrow();
});

test("a served, a refused and an invalid request each release their count", async () => {
  const proxy = await startProxy();
  const [acquire, release] = ["acquire", "release"].map((method) => vi.spyOn(OpenRequestLimiter.prototype, method));
  registerCleanup(() => [acquire, release].forEach((spy) => spy.mockRestore()));

  await proxy.callAndSettle("chat");
  expect((await proxy.callEndpoint("chat", { model: "unpriced" })).refusal).toBe("unknown-price");
  expect((await proxy.sendRequest(ENDPOINTS.chat[0], "{")).status).toBe(400);

  expect([acquire.mock.calls, release.mock.calls]).toEqual(Array(2).fill(Array(3).fill(["scout"])));
});
