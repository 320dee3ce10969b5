// PURSER_TOKEN=<an agent's token> node examples/proposal.js "Move the wiki to Markdown"
// It can be killed at any time. When rerun with the same topic, it continues after its last finished step.
const { PurserClient } = require("purser");

const { PURSER_URL: url = "http://127.0.0.1:4042", PURSER_TOKEN: token, MODEL: model = "gpt-4o-mini" } = process.env;
const { BUDGET_USD = "0.05", FOLLOW_UP_SECONDS = "60" } = process.env;
const topic = process.argv[2] ?? "Move the wiki to Markdown";

async function writeDraft({ headers, signal }) {
  const messages = [{ role: "user", content: `Write a proposal of one paragraph: ${topic}` }];
  const response = await fetch(`${url}/doors/openai/v1/chat/completions`, {
    method: "POST",
    headers: { ...headers, authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify({ model, max_tokens: 400, messages }),
    signal,
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).choices[0].message.content;
}

async function propose(step) {
  const proposal = await step.run("draft", writeDraft, { retries: 3 });
  const { verdict } = await step.waitForReview("review", { question: `Go ahead with this?\n\n${proposal}` });
  if (verdict === "rejected") throw new Error("The proposal was rejected.");
  await step.sleep("follow-up", FOLLOW_UP_SECONDS * 1000);
  return { proposal };
}

const flow = { ownerKey: "proposals", idempotencyKey: topic, goal: topic, budgetUsd: Number(BUDGET_USD) };
new PurserClient({ url, token }).flows.run(flow, propose).then(console.log);
