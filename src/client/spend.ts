import type { BudgetList, BudgetQuery, BudgetView } from "../contracts/budgets";
import type * as calls from "../contracts/calls";
import type { FindingView, InsightsRequest, InsightsView } from "../contracts/insights";
import type { CapPreview, CapPreviewQuery } from "../contracts/cap-preview";
import type { CommitResult, PlanInput, RenderedPlan } from "../contracts/plans";
import type { CallSelectionInput, RowView, SummaryRequest, SummaryView } from "../contracts/summaries";
import type { CreatedToken, CreateTokenInput, RevokedToken, TokenList, TokenView } from "../contracts/tokens";
import { type BaseConnection, buildPath, COMMIT_TIMEOUT_MS } from "./base-connection";

type RequiredReserveFields<Field extends keyof calls.ReserveRequest> = {
  [Name in Field]: NonNullable<calls.ReserveRequest[Name]>;
};

/** The route's schema leaves these fields optional so that admission can report their absence. */
export type ReserveRequest = calls.ReserveRequest &
  RequiredReserveFields<"maxOutputTokens"> &
  (RequiredReserveFields<"door" | "modelId"> | RequiredReserveFields<"chain">);

export type Hold = calls.HoldView;
export type Usage = Omit<calls.SettleRequest, "reserveId">;
export type Call = calls.CallView;
export type Budget = BudgetView;
export type Summary = SummaryView;
export type SummaryRow = RowView;
export type Plan = RenderedPlan;

export type SummaryQuery = CallSelectionInput & Partial<Pick<SummaryRequest, "grain" | "by" | "thenBy" | "top">>;
export type ExportQuery = Omit<SummaryQuery, "top"> & { excel?: boolean };

export type Insights = InsightsView;
export type Finding = FindingView;
export type InsightsQuery = Omit<InsightsRequest, "from" | "to"> & Pick<SummaryQuery, "from" | "to">;

export class SpendClient {
  constructor(private readonly connection: BaseConnection) {}

  /** Holds the call's maximum cost, or throws `RefusedError`. Retries reuse `reserveId`, so only one hold is created. */
  reserve(request: ReserveRequest): Promise<Hold> {
    return this.connection.post("/routing-spend/reserve", {
      ...request,
      reserveId: request.reserveId ?? crypto.randomUUID(),
    });
  }

  settle(reserveId: string, { inputTokens, outputTokens, cachedInputTokens }: Usage): Promise<calls.CallCost> {
    return this.connection.post("/routing-spend/settle", { reserveId, inputTokens, outputTokens, cachedInputTokens });
  }

  /** Use only if the call was certainly not billed. A hold that is neither settled nor released is booked in full. */
  release(reserveId: string): Promise<calls.CallCost> {
    return this.connection.post("/routing-spend/release", { reserveId });
  }

  async freeze(scope = "all", reason?: string): Promise<void> {
    await this.connection.post("/routing-spend/freeze", { scope, reason });
  }

  /** With `scope`, such as `tag:customer=acme`, it returns only that budget. */
  async caps(scope?: string): Promise<Budget[]> {
    return (await this.connection.get<BudgetList>("/routing-spend/caps", { scope })).budgets;
  }

  /** A page of the budgets whose scope contains `search`, and their `total`. */
  searchCaps(query: Omit<BudgetQuery, "scope">): Promise<BudgetList> {
    return this.connection.get("/routing-spend/caps", query);
  }

  /** On how many of the last 30 days a cap would have been reached. Requires the admin token. */
  previewCap(query: CapPreviewQuery): Promise<CapPreview> {
    return this.connection.get("/routing-spend/caps/preview", query);
  }

  /** Newest first, unless `sort` is `cost`. `before` is a `reserveId`. */
  async calls(query: calls.CallQuery = {}): Promise<Call[]> {
    return (await this.connection.get<calls.CallPage>("/routing-spend/calls", query)).calls;
  }

  summary(query: SummaryQuery = {}): Promise<Summary> {
    return this.connection.get("/routing-spend/summary", query);
  }

  /** Explains a period's spend, today's by default, against each agent's previous seven days. */
  insights(query: InsightsQuery = {}): Promise<Insights> {
    return this.connection.get("/routing-spend/insights", query);
  }

  /** Creates a child of this client's token, or of the `agent` that the admin names. */
  createToken(request: CreateTokenInput): Promise<CreatedToken> {
    return this.connection.send({ method: "POST", path: "/routing-spend/tokens", body: request, isIdempotent: false });
  }

  /** Revokes a child token and its descendants, and returns what they cost. */
  revokeToken(tokenId: string): Promise<RevokedToken> {
    return this.connection.send({ method: "DELETE", path: buildPath`/routing-spend/tokens/${tokenId}` });
  }

  /** The valid descendants of this client's token, newest first. */
  async tokens(): Promise<TokenView[]> {
    return (await this.connection.get<TokenList>("/routing-spend/tokens")).tokens;
  }

  /** Renders a change as text. The plan has no effect until it is committed. */
  plan(request: PlanInput): Promise<Plan> {
    return this.connection.post("/routing-spend/plan", request);
  }

  /** Requires the admin token. The result has `token` if the plan added or rotated an agent. */
  commit({ planId, nonce }: Plan, pin: string): Promise<CommitResult> {
    return this.connection.send({
      method: "POST",
      path: "/routing-spend/commit",
      body: { planId, nonce, pin },
      timeoutMs: COMMIT_TIMEOUT_MS,
      isIdempotent: false,
    });
  }
}
