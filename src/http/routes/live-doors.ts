import type { Settings } from "../../config/settings";
import { liveDoorListSchema } from "../../contracts/agents";
import type { Doors } from "../../domain/spend/doors";
import { resolveProvider } from "../../providers/registry";
import { AGENT_ACCESS, type App } from "../app";

export interface LiveDoorRouteDependencies {
  doors: Doors;
  settings: Pick<Settings, "doors" | "publicUrl">;
}

export function registerLiveDoorRoutes(app: App, { doors, settings }: LiveDoorRouteDependencies): void {
  app.get(
    "/routing-spend/live-doors",
    {
      config: AGENT_ACCESS,
      schema: { summary: "List the live doors and their API formats", response: { 200: liveDoorListSchema } },
    },
    () => ({
      publicUrl: settings.publicUrl,
      doors: [...settings.doors]
        .filter(([name]) => doors.find(name)?.live)
        .map(([name, door]) => ({ name, wire: door.wire, provider: resolveProvider({ ...door, name }).name })),
    }),
  );
}
