import { createApiClient } from "../support/api";
import { buildPeerEnv } from "../support/database";
import { waitUntil } from "../support/helpers";
import { createProcessFixture } from "../support/processes";

/** Advances each distinct fake clock of `pursers` in steps, and lets their timers' transactions end after each. */
export async function advanceClocks(durationMs, pursers, stepMs = 1000) {
  for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += stepMs) {
    for (const clock of new Set<{ advance }>(pursers.map(({ clock }) => clock))) clock.advance(stepMs);
    // A poll of the lease reads, and then may write.
    for (let round = 0; round < 2; round++) for (const { worker } of pursers) await worker.store.synchronize();
  }
}

export const getRole = async (target) => (await target.get("/healthz")).body.role;

export const listWorkerRoles = async (target) => (await target.get("/status")).body.workers.map(({ role }) => role);

/** Starts a worker process on the database of `fixture`, with its own home and port. Resolves once it listens. */
export async function spawnPeer(fixture, { env = {}, settings = {} } = {}) {
  const peer = await createProcessFixture({ settings, env: buildPeerEnv(fixture.env, env) });
  const workerProcess = peer.spawn();
  await waitUntil(() => workerProcess.result.stdout.includes("Listening on"));
  return { ...createApiClient(() => `http://127.0.0.1:${peer.port}`), env: peer.env, ...workerProcess };
}
