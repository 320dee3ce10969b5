import type { ActivityPage, ActivityQuery } from "../contracts/activity";
import type { DashboardLink, DashboardRole, SignOutResult } from "../contracts/dashboard";
import type { Status } from "../contracts/status";
import type { BaseConnection } from "./base-connection";

/** Every method requires the admin token or a dashboard session. */
export class DashboardClient {
  constructor(private readonly connection: BaseConnection) {}

  /** A single-use sign-in link that lasts 10 minutes. */
  createLink(role: DashboardRole): Promise<DashboardLink> {
    return this.connection.post("/dashboard/links", { role });
  }

  /** Ends every session and unused link. */
  signOutAll(): Promise<SignOutResult> {
    return this.connection.send({ method: "DELETE", path: "/dashboard/sessions" });
  }

  /** The status, with only the budgets that need attention and the ten fastest agents. It is cheap to poll. */
  getOverview(): Promise<Status> {
    return this.connection.get("/status", { brief: true });
  }

  /** The alerts and refusals of the last 90 days, newest first. */
  listActivity(query: Partial<ActivityQuery> = {}): Promise<ActivityPage> {
    return this.connection.get("/activity", query);
  }
}
