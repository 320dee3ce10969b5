import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createLiteLlmEntry, startFakeServer } from "../reporting/support";
import { createTempDirectory, waitUntil } from "../support/helpers";
import { createProcessFixture, PROJECT_ROOT, spawnProcess } from "../support/processes";

/** Copies the build and adds one file to its descriptors. Returns the path of the copy's entry point. */
function copyBuildWithDescriptor(fileName, source) {
  const root = createTempDirectory();
  for (const name of ["dist", "package.json"])
    fs.cpSync(path.join(PROJECT_ROOT, name), path.join(root, name), { recursive: true });
  fs.symlinkSync(path.join(PROJECT_ROOT, "node_modules"), path.join(root, "node_modules"));
  fs.writeFileSync(path.join(root, "dist/src/providers/descriptors", fileName), source);
  return path.join(root, "dist/src/main.js");
}

test("one descriptor file adds a built-in door that is priced, proxied and reconciled", async () => {
  const provider = await startFakeServer({
    "/v1/chat/completions": { choices: [], usage: { prompt_tokens: 1000, completion_tokens: 500 } },
    "/v1/spend": { usd: "0.006" },
  });
  const entryPoint = copyBuildWithDescriptor(
    "acme.js",
    `const { z } = require("zod");
    const { amountSchema, getUtcDay } = require("../billing-api");
    exports.descriptor = {
      name: "acme",
      displayName: "Acme",
      wire: "openai",
      baseUrl: "${provider.url}",
      priceListName: "acme_ai",
      billing: {
        accountScope: "api-key",
        async fetchBills(client, { now }) {
          const { usd } = await client.getJson("/v1/spend", {}, z.object({ usd: amountSchema }));
          return [{ ...getUtcDay(now), billedUsd: usd }];
        },
      },
    };`,
  );
  const fixture = await createProcessFixture({ env: { PURSER_KEY_ACME: "sk-acme-key" } });
  spawnProcess(process.execPath, [entryPoint], { env: fixture.env });
  await waitUntil(fixture.isServing);
  await fixture.goLive({ doors: ["acme"] });

  await fixture.post("/routing-spend/prices/import", {
    large: createLiteLlmEntry(1, 10, { litellm_provider: "acme_ai" }),
  });
  await fixture.apply({ action: "price-promote", door: "acme" });
  const reply = await fixture.post("/doors/acme/v1/chat/completions", {
    model: "large",
    messages: [],
    max_tokens: 1000,
  });
  expect(reply.status).toBe(200);
  await waitUntil(async () => (await fixture.listCalls())[0].state === "settled");
  expect(await fixture.listCalls()).toMatchObject([{ door: "acme", modelId: "large", costUsd: 0.006 }]);

  // A run that the scheduler started before the door was live may still be pending, and a request would share it.
  const doors = await waitUntil(async () => {
    const { body } = await fixture.post("/routing-spend/reconciliation");
    return body.doors[0].checkedAt && body.doors;
  });
  expect(doors).toMatchObject([{ door: "acme", status: "reconciled", billedUsd: 0.006 }]);
  expect(new Set(provider.requests.map(({ headers }) => headers.authorization))).toEqual(
    new Set(["Bearer sk-acme-key"]),
  );
});
