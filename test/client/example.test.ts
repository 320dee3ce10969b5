import { expect, test } from "vitest";
import { startPaidFlows } from "../domain/flows/support";
import { startFakeProvider } from "../support/fake-provider";
import { waitUntil } from "../support/helpers";
import { spawnProcess } from "../support/processes";

async function createFixture() {
  const provider = await startFakeProvider();
  const fixture = await startPaidFlows({
    settings: { doors: { openai: { baseUrl: provider.url } } },
    env: { PURSER_KEY_OPENAI: "a-fake-key" },
  });
  const { purser, scout, admin } = fixture;
  const getFlow = async () => (await scout.get("/flows")).body.flows[0];
  return {
    ...fixture,
    provider,
    getFlow,
    spawnExample: (env = {}) =>
      spawnProcess(process.execPath, ["examples/proposal.js", "Move the wiki"], {
        env: { PURSER_URL: purser.worker.url, PURSER_TOKEN: scout.token, MODEL: "m", FOLLOW_UP_SECONDS: "0", ...env },
      }),
    async submitReview(verdict) {
      const { flowId, waitInstanceId } = await waitUntil(async () => (await getFlow())?.waitJson && getFlow());
      return (await admin.post(`/flows/${flowId}/review`, { waitInstanceId, verdict })).body;
    },
  };
}

test("the example makes its paid call once when it is killed during its review and run again", async () => {
  const { purser, provider, getFlow, spawnExample, submitReview } = await createFixture();
  const firstRun = spawnExample();
  await waitUntil(async () => (await getFlow())?.waitJson);
  await firstRun.kill();
  await submitReview("approved");

  const secondRun = spawnExample();
  await waitUntil(async () => (await purser.runJob("dueWake"), secondRun.result.code !== undefined));
  expect(secondRun.result).toMatchObject({ code: 0, stderr: "", stdout: "{ proposal: 'Hello there' }\n" });
  expect(provider.requests).toHaveLength(1);
  expect(await getFlow()).toMatchObject({ result: { proposal: "Hello there" }, costUsd: 0.006 });
  expect(purser.listAlerts("flow-review")).toHaveLength(1);
});

test("a top-up resumes the example at its budget without approving its review", async () => {
  const { admin, provider, getFlow, spawnExample, submitReview } = await createFixture();
  const controller = spawnExample({ BUDGET_USD: "0.001" });
  const { plan } = await submitReview("approved");
  expect(provider.requests).toEqual([]);
  await admin.commit(plan);

  expect((await submitReview("rejected")).currentStep).toBe("review");
  expect((await controller.ended).code).toBe(1);
  expect(await getFlow()).toMatchObject({
    status: "failed",
    failureReason: "The proposal was rejected.",
    costUsd: 0.006,
  });
});
