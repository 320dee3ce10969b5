import { expect, test } from "vitest";
import { runCli } from "../../support/processes";
import { startFlows, startPaidFlows } from "../flows/support";

const PHASES = [
  { id: "plan", name: "Plan" },
  { id: "build", name: "Build" },
];
const LAUNCH = { id: "launch", title: "Launch", phases: PHASES, owner: "SCOUT" };

const patchLaunch = (api, body) => api.call("PATCH", "/initiatives/launch", body);

test("only the owner can read and update an initiative, and only the admin can change its owner", async () => {
  const { admin, scout, other } = await startFlows();
  expect((await admin.post("/initiatives", { ...LAUNCH, owner: "scuot" })).body.field).toBe("owner");
  const { body: initiative } = await admin.post("/initiatives", LAUNCH);
  const listStatuses = async (api) => [
    (await api.get("/initiatives/launch")).status,
    (await patchLaunch(api, initiative)).status,
    (await api.post("/initiatives/launch/phase/plan", { status: "done" })).status,
    (await api.post("/initiatives/launch/advance")).status,
  ];

  expect(await listStatuses(scout)).toEqual([200, 200, 200, 200]);
  expect(await listStatuses(other)).toEqual([403, 403, 403, 403]);
  expect((await patchLaunch(scout, { owner: "other" })).status).toBe(403);
  await patchLaunch(admin, { owner: null });
  expect(await listStatuses(scout)).toEqual([403, 403, 403, 403]);
});

test("an owner that edits in a loop exhausts its own storage quota", async () => {
  const { admin, scout } = await startFlows({ flows: { rateLimits: { maxStorageMbPerController: 1 } } });
  await admin.post("/initiatives", { ...LAUNCH, status: "archived", description: "x".repeat(30_000) });
  let response;
  for (let editCount = 0; editCount < 40; editCount++) response = await patchLaunch(scout, { title: "Edited" });
  expect(response).toMatchObject({ status: 429, body: { code: "max_storage" } });
  expect((await admin.post("/initiatives", { ...LAUNCH, id: "second" })).status).toBe(201);
});

test("an initiative costs what is booked for the calls with its tag", async () => {
  const { admin, scout } = await startPaidFlows();
  for (const id of ["launch", "idle"]) await admin.post("/initiatives", { ...LAUNCH, id });
  for (const tags of [{ initiative: "launch" }, { initiative: "launch" }, { initiative: "unknown" }, {}]) {
    const { reserveId } = (await scout.reserveUsd(0.1, { tags })).body;
    await scout.post("/routing-spend/settle", { reserveId, inputTokens: 0, outputTokens: 10_000 });
  }
  const { initiatives } = (await admin.get("/initiatives")).body;
  expect(Object.fromEntries(initiatives.map(({ id, costUsd }) => [id, costUsd]))).toEqual({ launch: 0.2, idle: 0 });
  expect((await scout.get("/initiatives/launch")).body.costUsd).toBe(0.2);
});

test("the CLI adds, edits and advances an initiative", async () => {
  const { purser } = await startFlows();
  const runCommand = async (...args) => JSON.parse((await runCli(purser, ["initiatives", ...args, "--json"])).stdout);
  await runCommand("add", "Launch", "The launch", "--phase", "Plan it", "Plan it", "--phase", "Büro");
  const edited = await runCommand(
    "edit",
    "launch",
    "--owner",
    "scout",
    "--blocker",
    "A",
    "--blocker",
    "B",
    "--add-phase",
    "Ship",
  );
  expect(edited).toMatchObject({ title: "The launch", owner: "scout", blockers: ["A", "B"] });
  expect(edited.phases.map(({ id }) => id)).toEqual(["plan-it", "plan-it-2", "büro", "ship"]);

  await runCommand("advance", "launch");
  const { phases } = await runCommand("advance", "launch");
  expect(phases.map(({ status }) => status)).toEqual(["done", "in-progress", "pending", "pending"]);
});
