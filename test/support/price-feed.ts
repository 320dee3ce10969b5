import { startFakeProvider } from "./fake-provider";

/** Serves a LiteLLM price list until the test ends, and resolves with its URL. An id can have the form `PROVIDER/MODEL`. */
export async function startPriceFeed(modelIds = ["m"]) {
  const buildEntry = (id) => ({
    litellm_provider: id.includes("/") ? id.split("/")[0] : "openai",
    mode: "chat",
    input_cost_per_token: 1e-6,
    output_cost_per_token: 1e-5,
    max_output_tokens: 4000,
  });
  const server = await startFakeProvider();
  server.answer = () => Object.fromEntries(modelIds.map((id) => [id, buildEntry(id)]));
  return `${server.url}/prices.json`;
}
