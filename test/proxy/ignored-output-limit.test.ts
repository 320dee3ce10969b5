import { expect, test } from "vitest";
import { buildDefaultReply } from "../support/provider-replies";
import { startProxy } from "./proxy-fixture";

test("once a response has passed its output limit, a call with a lower limit holds that whole response", async () => {
  const proxy = await startProxy();
  proxy.provider.answer = (request) => buildDefaultReply(request, { input: 10, output: 4200 });
  await proxy.callAndSettle("chat", { max_tokens: 4000 });

  const { costUsd, reserveUsd } = await proxy.callAndSettle("chat", { max_tokens: 200 });
  expect(costUsd).toBe(0.04201);
  expect(reserveUsd).toBeGreaterThanOrEqual(costUsd);
});
