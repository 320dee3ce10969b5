import { setTimeout as sleep } from "node:timers/promises";
import { waitUntil } from "../../support/helpers";
import { runPostgresSql } from "../../support/postgres-server";
import type { Cluster } from "./cluster";

const CONTROLLER_COUNT = 4;
const EXPECTED_HISTORY = "1 queued, 2 running, 3 waiting, 4 running, 5 succeeded";
const WAKE_REVISION = 4;

/** Runs flows that wait for a timer, with each request on a random worker. Controllers learn of wakes only from events. */
export function startFlowLoad({ server, random, sendWithRetry }: Cluster) {
  const flowIds = [];
  const events = [];
  const wokenFlowIds = new Set();
  const violations = [];
  let [isStopped, isFollowing] = [false, true];

  async function followEvents() {
    for (let after = 0, isLastPage = false; !isLastPage; await sleep(20)) {
      isLastPage = !isFollowing;
      const { body } = await sendWithRetry((worker) => worker.get(`/flows/events?after=${after}&wait=1`));
      events.push(...body.events);
      for (const { flowId, revision } of body.events) if (revision === WAKE_REVISION) wokenFlowIds.add(flowId);
      isLastPage &&= body.events.length === 0;
      after = body.next;
    }
  }

  async function sendChange(path, buildBody) {
    const { status, body } = await sendWithRetry((worker) => worker.post(path, buildBody()));
    if (status >= 300) violations.push(`flow change refused: ${path}: ${status} ${JSON.stringify(body)}`);
    return body;
  }

  async function runController(_, controllerIndex) {
    for (let flowIndex = 0; !isStopped; flowIndex++) {
      const idempotencyKey = `${controllerIndex}-${flowIndex}`;
      const { flowId } = await sendChange("/flows", () => ({ ownerKey: "o", idempotencyKey, goal: "g" }));
      const changeFlow = (operation, expectedRevision, buildFields = () => ({})) =>
        sendChange(`/flows/${flowId}/${operation}`, () => ({
          expectedRevision,
          requestId: operation,
          ...buildFields(),
        }));
      flowIds.push(flowId);
      await changeFlow("start", 1, () => ({ currentStep: "step" }));
      await changeFlow("wait", 2, () => ({
        waitJson: { kind: "scheduled-tick", dueAt: Date.now() + 50 + random.nextInteger(500) },
      }));
      await waitUntil(() => wokenFlowIds.has(flowId)).catch(() => violations.push(`wake missed: ${flowId}`));
      await changeFlow("finish", WAKE_REVISION);
    }
  }

  const controllersEnded = Promise.all(Array.from({ length: CONTROLLER_COUNT }, runController));
  const ended = Promise.all([controllersEnded, followEvents()]);

  return {
    ended,
    async stop() {
      isStopped = true;
      await controllersEnded;
      isFollowing = false;
      await ended;
    },
    /** Compares the events that were followed with each flow's changes, and with the stored audit trail. */
    async checkResults() {
      const histories = new Map(flowIds.map((flowId) => [flowId, []]));
      for (const { flowId, revision, to_status } of events)
        if (!histories.get(flowId)?.push(`${revision} ${to_status}`)) violations.push(`unknown flow: ${flowId}`);
      for (const [flowId, history] of histories)
        if (history.join(", ") !== EXPECTED_HISTORY) violations.push(`wrong events: ${flowId}: ${history.join(", ")}`);
      const storedEvents = await runPostgresSql(server.url, "SELECT seq FROM flow_events ORDER BY seq");
      if (storedEvents.map(({ seq }) => seq).join() !== events.map(({ seq }) => seq).join())
        violations.push(`audit trail differs: ${storedEvents.length} events stored, ${events.length} followed`);
      return { violations, counts: { flows: flowIds.length, flowEvents: events.length } };
    },
  };
}
