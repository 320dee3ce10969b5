import { randomUUID } from "node:crypto";
import { type ClientOptions, Connection } from "./connection";
import { DashboardClient } from "./dashboard";
import { FlowsClient } from "./flows";
import { InitiativesClient } from "./initiatives";
import { StreamingSpendClient } from "./streaming-spend";

export type { ActivityEntry, ActivityPage } from "../contracts/activity";
export type { CapPreview } from "../contracts/cap-preview";
export type { DashboardLink, DashboardRole } from "../contracts/dashboard";
export type {
  BridgedReply,
  BudgetRequest,
  EventFilter,
  EventPage,
  FlowEvent,
  FlowFilter,
  FlowOperation,
  FlowRecord,
  FlowStatus,
  FlowStub,
  NewFlow,
  NotifyPolicy,
  Verdict,
  Wait,
  WaitKind,
  Wake,
} from "../contracts/flows/flow";
export type { FlowStep } from "../contracts/flows/steps";
export type {
  DigestItem,
  Initiative,
  InitiativeLink,
  InitiativePatch,
  InitiativeRecord,
  InitiativeStatus,
  NewInitiative,
  Phase,
  PhaseStatus,
} from "../contracts/initiatives/initiative";
export type { PlanInput } from "../contracts/plans";
export type { Tags } from "../contracts/tags";
export type { CreatedToken, CreateTokenInput, RevokedToken, TokenView } from "../contracts/tokens";
export { FlowEndedError, PurserError, RefusedError, StepError } from "./errors";
export type { Abortable } from "./flows";
export type * from "./step-types";
export type { Finding, Insights, InsightsQuery } from "./spend";
export type {
  Budget,
  Call,
  ExportQuery,
  Hold,
  Plan,
  ReserveRequest,
  Summary,
  SummaryQuery,
  SummaryRow,
  Usage,
} from "./spend";
export type { ClientOptions };

/** A client of a worker's HTTP API, authenticated with one token. */
export class PurserClient {
  readonly spend: StreamingSpendClient;
  readonly flows: FlowsClient;
  readonly initiatives: InitiativesClient;
  readonly dashboard: DashboardClient;

  constructor(options: ClientOptions) {
    const connection = new Connection(options);
    this.spend = new StreamingSpendClient(connection);
    this.flows = new FlowsClient(connection);
    this.initiatives = new InitiativesClient(connection);
    this.dashboard = new DashboardClient(connection);
  }
}

/** Generates an unguessable `correlationId` for a callback wait. */
export const newCorrelationId = (): string => randomUUID();
