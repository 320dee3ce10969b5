import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { PIN } from "../support/api";
import { runCli } from "../support/processes";
import { buildBody, startProxy } from "./proxy-fixture";

test("agents add prints working shell exports for an agent that can then be updated, listed and revoked", async () => {
  const proxy = await startProxy();
  const addResult = await runCli(proxy.purser, ["agents", "add", "coder", "--top-up-wait", "60"], PIN);
  const shellExports = addResult.stdout.slice(addResult.stdout.indexOf("# Settings"));
  const variables = "$OPENAI_BASE_URL $OPENAI_API_KEY $ANTHROPIC_BASE_URL $GOOGLE_GEMINI_BASE_URL $GROQ_BASE_URL";
  const [openAiBaseUrl, token, ...otherBaseUrls] = String(
    execFileSync("sh", ["-c", `${shellExports}\necho ${variables}`]),
  )
    .trim()
    .split(" ");
  expect([openAiBaseUrl, ...otherBaseUrls]).toEqual(
    ["openai/v1", "anthropic", "gemini", "groq"].map((door) => proxy.getUrl(`/doors/${door}`)),
  );
  expect(shellExports).toContain(`# export OPENAI_BASE_URL="${proxy.getUrl("/doors/openrouter/v1")}"`);
  const sendChatRequest = () =>
    proxy.sendRequest(`${new URL(openAiBaseUrl).pathname}/chat/completions`, buildBody("chat"), { token: token });
  expect((await sendChatRequest()).status).toBe(200);

  await runCli(proxy.purser, ["agents", "update", "Coder", "--clamp-output"], PIN);
  expect((await runCli(proxy.purser, ["agents"])).stdout).toMatch(
    /^coder +1 Jul.* clamps output; waits 60 s for a top-up$/m,
  );
  await runCli(proxy.purser, ["agents", "revoke", "coder"]);
  expect((await sendChatRequest()).status).toBe(401);
  expect(JSON.parse((await runCli(proxy.purser, ["agents", "--json"])).stdout).agents).toMatchObject([
    { name: "scout" },
  ]);
});
