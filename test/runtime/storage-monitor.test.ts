import fs from "node:fs";
import { expect, vi } from "vitest";
import { sqliteTest } from "../support/database";
import { registerCleanup } from "../support/helpers";
import { startPurser } from "../support/purser";

sqliteTest("low disk space raises one alert a day for each threshold, while calls are still admitted", async () => {
  const purser = await startPurser();
  const statfs = vi.spyOn(fs, "statfsSync");
  registerCleanup(() => statfs.mockRestore());
  async function listAlertsAt(freeMb, elapsed = { seconds: 1 }) {
    statfs.mockReturnValue({ bsize: 2 ** 20, blocks: 20_000, bavail: freeMb });
    purser.clock.advance(elapsed);
    await purser.worker.store.writeWithoutLease(() => {});
    return purser.listAlerts("disk-low").map(({ fields }) => fields.freeMb);
  }

  expect(await listAlertsAt(2100)).toEqual([]);
  expect(await listAlertsAt(1900)).toEqual([1900]);
  await purser.restart();
  expect(await listAlertsAt(1800)).toEqual([1900]);
  expect(await listAlertsAt(300)).toEqual([1900, 300]);
  expect(await listAlertsAt(200, { seconds: 86_400 })).toEqual([1900, 300, 200]);
  expect((await purser.reserve()).status).toBe(201);
});
