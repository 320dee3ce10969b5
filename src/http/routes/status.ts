import {
  healthSchema,
  reloadResponseSchema,
  type Status,
  type StatusQuery,
  statusQuerySchema,
  statusSchema,
} from "../../contracts/status";
import type { LeaseState } from "../../db/lease-state";
import type { Store } from "../../db/store";
import type { Health } from "../../lib/health";
import type { App } from "../app";

export interface StatusRouteDependencies {
  store: Store;
  health: Health;
  lease: LeaseState;
  startedAt: number;
  getStatus(query: StatusQuery): Promise<Status>;
  settingsReloader: { reload(): Promise<void>; isSavedAdminToken(token: string): boolean };
}

export function registerStatusRoutes(
  app: App,
  { store, health, lease, startedAt, getStatus, settingsReloader }: StatusRouteDependencies,
): void {
  app.get(
    "/healthz",
    {
      config: { access: "public" },
      schema: {
        summary: "Get the health and lease role of this process",
        response: { 200: healthSchema, 503: healthSchema },
      },
    },
    // Status 503 makes a load balancer prefer the workers that can reach the database.
    (_request, reply) => {
      if (store.isUnreachable) void reply.code(503);
      return { status: store.isUnreachable ? "degraded" : health.status, role: lease.role };
    },
  );

  app.get(
    "/status",
    {
      schema: {
        summary: "Get the status of spend, freezes, flows and jobs",
        querystring: statusQuerySchema,
        response: { 200: statusSchema },
      },
    },
    ({ query }) => getStatus(query),
  );

  app.post(
    "/reload",
    {
      config: { isAdminToken: (token: string) => settingsReloader.isSavedAdminToken(token) },
      schema: {
        summary: "Apply the saved settings, without closing a connection",
        response: { 202: reloadResponseSchema },
      },
    },
    async (_request, reply) => {
      await settingsReloader.reload();
      return reply.code(202).send({ startedAt });
    },
  );
}
