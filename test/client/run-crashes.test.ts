import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { expect, test } from "vitest";
import { ADMIN_TOKEN } from "../support/api";
import { usesPostgres } from "../support/database";
import { registerCleanup } from "../support/helpers";
import { createProcessFixture, spawnProcess } from "../support/processes";

const RESULT = "publish(edit(draft(topic), approved))\n";
const listRequestPoints = (name) => [`before ${name}`, `after ${name}`];
const listRunPoints = (name) => [`during ${name}`, ...listRequestPoints(`save ${name}`)];
const POINTS = [
  ...listRequestPoints("claim"),
  ...listRunPoints("draft"),
  ...listRequestPoints("wait review"),
  "during review",
  "after verdict",
  ...listRunPoints("edit"),
  ...listRequestPoints("sleep delay"),
  ...listRunPoints("publish"),
  ...listRequestPoints("end"),
];

/** One worker on SQLite. On PostgreSQL there are two, and each kill moves the program to the other one. */
async function startWorkers() {
  const first = await createProcessFixture();
  const fixtures = usesPostgres ? [first, await first.createPeer()] : [first];
  const processes = fixtures.map((fixture) => fixture.start());
  await Promise.all(processes);
  let index = 0;
  return {
    getServing: async () => (await processes[index], fixtures[index]),
    async killServing() {
      const [killedIndex, worker] = [index, await processes[index]];
      processes[killedIndex] = worker.kill().then(fixtures[killedIndex].start);
      index = (index + 1) % fixtures.length;
    },
    waitForRestarts: () => Promise.all(processes),
  };
}

/** Runs the program until it succeeds, through a proxy that kills `victim` the first time that it reaches each point. */
async function runWithKills(victim: "program" | "worker") {
  const workers = await startWorkers();
  const killedPoints = [];
  const executions = [];
  const callWorker = async (method, path, body?) => (await workers.getServing()).call(method, path, body);
  const getFlow = async () => (await callWorker("GET", "/flows")).body.flows[0];
  const listSteps = async () => (await callWorker("GET", `/flows/${(await getFlow()).flowId}/steps`)).body.steps;
  let program;

  async function killOnce(point) {
    if (!POINTS.includes(point) || killedPoints.includes(point)) return false;
    killedPoints.push(point);
    await (victim === "program" ? program.kill() : workers.killServing());
    return true;
  }

  /** Resolves with undefined if the connection is to be dropped. */
  async function handleRequest({ method, url }, text) {
    if (url.startsWith("/work/")) {
      const name = url.slice("/work/".length);
      executions.push({ name, wasStored: (await listSteps()).some((step) => step.name === name) });
      await killOnce(`during ${name}`);
      return { status: 200, text: `${name}(${text})` };
    }
    const { flowId, waitJson, waitInstanceId } = url.startsWith("/flows/events") ? await getFlow() : {};
    if (waitJson?.kind === "human-review") {
      if (await killOnce("during review")) return undefined;
      await callWorker("POST", `/flows/${flowId}/review`, { waitInstanceId, verdict: "approved" });
      if (await killOnce("after verdict")) return undefined;
    }
    const body = text ? JSON.parse(text) : undefined;
    const operation = body?.operations.find(({ op }) => op !== "heartbeat");
    const name = [operation?.op, operation?.name].filter(Boolean).join(" ");
    if (await killOnce(`before ${name}`)) return undefined;
    // A heartbeat may be in flight when the worker is killed.
    const response = await callWorker(method, url, body).catch(() => undefined);
    if (!response || (await killOnce(`after ${name}`))) return undefined;
    return { status: response.status, text: JSON.stringify(response.body) };
  }

  const server = http.createServer(async (request, response) => {
    const reply = await handleRequest(request, await readText(request));
    if (reply) response.writeHead(reply.status, { "content-type": "application/json" }).end(reply.text);
    else response.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => server.close().closeAllConnections());
  const PURSER_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  do {
    const env = { PURSER_URL, PURSER_TOKEN: ADMIN_TOKEN, FLOW_KEY: victim };
    program = spawnProcess(process.execPath, ["test/client/five-step-program.js"], { env });
  } while ((await program.ended).signal === "SIGKILL");
  await workers.waitForRestarts();

  expect(killedPoints).toEqual(POINTS);
  expect(program.result).toMatchObject({ code: 0, stdout: RESULT, stderr: "" });
  expect(executions.filter(({ wasStored }) => wasStored)).toEqual([]);
  expect((await listSteps()).map(({ name }) => name)).toEqual(["draft", "review", "edit", "delay", "publish"]);
  const { events } = (await callWorker("GET", "/flows/events")).body;
  expect(events.filter(({ op }) => op === "wait")).toHaveLength(2);
  return executions.map(({ name }) => name);
}

test("when the program is killed at every point, only a step that was not stored runs again", async () => {
  // Each step is interrupted once while it runs, and once before its result reaches the worker.
  expect(await runWithKills("program")).toEqual(["draft", "edit", "publish"].flatMap((name) => [name, name, name]));
}, 90_000);

test("when the worker is killed at every point, each step runs once", async () => {
  expect(await runWithKills("worker")).toEqual(["draft", "edit", "publish"]);
}, 120_000);
