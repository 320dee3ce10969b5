// A flow of five steps. Each `run` step asks the test's server for its result, so that the test sees every execution.
const { PurserClient } = require("purser");

const { PURSER_URL: url, PURSER_TOKEN: token, FLOW_KEY: idempotencyKey } = process.env;
const requestWork = async (name, input) => (await fetch(`${url}/work/${name}`, { method: "POST", body: input })).text();

new PurserClient({ url, token }).flows
  .run({ ownerKey: "test", idempotencyKey, goal: "Five steps" }, async (step) => {
    const draft = await step.run("draft", () => requestWork("draft", "topic"));
    const { verdict } = await step.waitForReview("review", { question: "Publish it?" });
    const edited = await step.run("edit", () => requestWork("edit", `${draft}, ${verdict}`));
    await step.sleep("delay", 100);
    return step.run("publish", () => requestWork("publish", edited));
  })
  .then(console.log);
