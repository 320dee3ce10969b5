import { randomBytes } from "node:crypto";
import {
  type CommitRequest,
  type CommitResult,
  MAX_PLAN_PRICE_POINTS,
  type PlanInput,
  type PlanRequest,
  planRequestSchema,
  type RenderedPlan,
} from "../../contracts/plans";
import type { Store } from "../../db/store";
import type { Transaction } from "../../db/transaction";
import { type Clock, MINUTE_MS } from "../../lib/clock";
import { createValidationError, hasErrorCode, parseLargeInput, PurserError } from "../../lib/errors";
import { generateSecret, hashSecret } from "../../lib/secrets";
import { truncate } from "../../lib/text";
import { TypedEvent } from "../../lib/typed-event";
import type { Outbox } from "../alerts/outbox";
import type { Pin } from "../auth/pin";
import type { AdmissionController } from "../spend/admission-controller";
import type { CapsLog } from "../spend/caps-log";
import type { CounterKey, TagCounters } from "../spend/tag-counters";
import {
  deleteOldestPlans,
  deletePlansExpiredBefore,
  findPlan,
  incrementSubjectRevision,
  insertPlan,
  markPlanUsed,
} from "./plan-repository";
import { listRequiredCounters } from "./steps/caps";
import type { StepContext, StepDependencies } from "./steps/context";
import { applyStep, type ObservedPriceSource, resolveSteps, type Step } from "./steps/steps";

export interface PlansDependencies extends StepDependencies {
  store: Store;
  clock: Clock;
  outbox: Outbox;
  capsLog: CapsLog;
  admissionController: AdmissionController;
  tagCounters: TagCounters;
  pin: Pin;
  observedPriceSource: ObservedPriceSource;
}

/** Stored in `plans.json`, so its keys are part of the database format. */
interface PlanSnapshot {
  action: PlanRequest["action"];
  steps: Step[];
  /** The `preconditionHash` at render time. */
  basis: string;
}

interface ExecutionResult {
  renderedText: string;
  summaryText: string | undefined;
  /** A hash of every subject revision and precondition that the steps declared. */
  preconditionHash: string;
  tokens: Record<string, string>;
}

const PLAN_TTL_MS = 10 * MINUTE_MS;
const MAX_PLANS_PER_ACTOR = 50;
// A plan is rendered synchronously in a write, so these bound the time for which an agent can delay other writes.
const MAX_AGENT_PLAN_STEPS = 20;
const MAX_AGENT_PLAN_PRICE_POINTS = 50;
/** Caps are resident. */
const MAX_TAG_CAPS = 5000;
const MAX_ALERT_PLAN_LENGTH = 1500;

const createVoidPlanError = (reason: string): PurserError =>
  new PurserError("plan_void", `${reason} Nothing was changed; make a new plan.`);

const listCounterKeys = (steps: Step[]): CounterKey[] =>
  steps.flatMap((step) => (step.action === "caps-adjust" ? listRequiredCounters(step) : []));

/** Two-phase changes to spending authority: `render` describes a change, and `commit` applies it given the PIN. */
export class Plans {
  /** Emitted after a plan's transaction commits. */
  readonly onCommit = new TypedEvent();

  constructor(private readonly dependencies: PlansDependencies) {}

  /**
   * Stores a plan without applying it. Rejects with `invalid_argument`, naming the field. If `restrictToAgent` is set,
   * the plan can refer only to that agent's calls, and has lower size limits.
   */
  async render(input: PlanInput, actor: string, restrictToAgent?: string): Promise<RenderedPlan> {
    const { store, clock } = this.dependencies;
    const request = await parseLargeInput(planRequestSchema, input);
    return store.write((transaction) => {
      const steps: Step[] = [];
      const { renderedText, summaryText, preconditionHash } = transaction.runAndRollBack(() =>
        this.executeSteps(transaction, (context) => {
          steps.push(...this.resolveAndApplySteps(request, { ...context, restrictToAgent }));
        }),
      );
      const snapshot: PlanSnapshot = { action: request.action, steps, basis: preconditionHash };
      const planId = randomBytes(9).toString("base64url");
      const nonce = generateSecret("");
      const expiresAt = clock.now() + PLAN_TTL_MS;

      // An expired plan is retained for one more TTL, so that a late commit gets `plan_expired`.
      deletePlansExpiredBefore(transaction, clock.now() - PLAN_TTL_MS);
      deleteOldestPlans(transaction, actor, MAX_PLANS_PER_ACTOR - 1);
      const json = JSON.stringify(snapshot);
      insertPlan(transaction, { id: planId, nonceHash: hashSecret(nonce), renderedBy: actor, expiresAt, json });
      return { planId, nonce, renderedText, summaryText, expiresAt };
    });
  }

  /** Applies the plan atomically, exactly as rendered. `source` is where the PIN was entered, and is logged as the actor. */
  async commit(request: CommitRequest, source: string): Promise<CommitResult> {
    const { store, pin, capsLog, outbox, freezes, admissionController, tagCounters } = this.dependencies;
    // Checked before the PIN too, so that a plan that cannot commit uses no PIN attempt.
    const counterKeys = listCounterKeys((await store.read(() => this.loadOpenPlan(request))).steps);
    await pin.verify(request.pin, source);
    for (const key of counterKeys) await tagCounters.prepare(key);

    return store.write((transaction) => {
      const snapshot = this.loadOpenPlan(request);
      for (const key of counterKeys) tagCounters.assertPrepared(key);
      const { renderedText, summaryText, tokens } = this.applySnapshot(transaction, snapshot);
      markPlanUsed(transaction, request.planId);

      capsLog.record(transaction, source, snapshot.action, renderedText);
      const planText = truncate(summaryText ?? renderedText, MAX_ALERT_PLAN_LENGTH);
      outbox.raise(transaction, {
        kind: "plan-committed",
        fields: { actor: source, action: snapshot.action, planText, isTruncated: planText !== renderedText },
      });
      transaction.afterCommit(admissionController.onChange.emit);
      transaction.afterCommit(this.onCommit.emit);

      const issuedTokens = Object.values(tokens);
      return {
        planId: request.planId,
        renderedText,
        stillFrozen: freezes.list().map(({ scope }) => scope),
        token: issuedTokens.length === 1 ? issuedTokens[0] : undefined,
        tokens: issuedTokens.length > 0 ? tokens : undefined,
      };
    });
  }

  /** Applies each step before resolving the next, so that a step sees the effects of earlier ones. */
  private resolveAndApplySteps(request: PlanRequest, context: StepContext): Step[] {
    const steps: Step[] = [];
    const isForAgent = context.restrictToAgent !== undefined;
    const planName = isForAgent ? "an agent's plan" : "one plan";
    const maxPointCount = isForAgent ? MAX_AGENT_PLAN_PRICE_POINTS : MAX_PLAN_PRICE_POINTS;
    if (isForAgent && request.action === "batch" && request.steps.length > MAX_AGENT_PLAN_STEPS) {
      const problem = `${planName} may have at most ${MAX_AGENT_PLAN_STEPS} steps, got ${request.steps.length}`;
      throw createValidationError("steps", problem);
    }
    let pointCount = 0;
    context.transaction.applyToEach(request.action === "batch" ? request.steps : [request], (stepRequest, index) => {
      try {
        for (const step of resolveSteps(stepRequest, context, this.dependencies.observedPriceSource)) {
          pointCount += step.action === "price-set" ? step.points.length : 0;
          if (pointCount > maxPointCount) {
            const problem = `${planName} may set at most ${maxPointCount} prices, got ${pointCount}`;
            throw createValidationError("points", problem);
          }
          applyStep(step, context);
          steps.push(step);
        }
      } catch (error) {
        if (request.action !== "batch" || !hasErrorCode(error, "invalid_argument")) throw error;
        throw new PurserError("invalid_argument", `steps.${index}.${error.message}`, {
          field: `steps.${index}.${error.details.field}`,
        });
      }
    });
    if (listCounterKeys(steps).length > 0 && context.budgets.listTagCaps().length > MAX_TAG_CAPS)
      throw createValidationError(
        "scope",
        `tags can have at most ${MAX_TAG_CAPS} caps. tag:KEY=* caps every value at once.`,
      );
    return steps;
  }

  /** Throws `plan_void`, which rolls the write back, if a precondition has changed or a step has become invalid. */
  private applySnapshot(transaction: Transaction, { steps, basis }: PlanSnapshot): ExecutionResult {
    try {
      const result = this.executeSteps(transaction, (context) =>
        transaction.applyToEach(steps, (step) => applyStep(step, context)),
      );
      if (result.preconditionHash === basis) return result;
    } catch (error) {
      if (!hasErrorCode(error, "invalid_argument")) throw error;
    }
    throw createVoidPlanError("A value that this plan depends on has changed since it was rendered.");
  }

  private executeSteps(transaction: Transaction, applySteps: (context: StepContext) => void): ExecutionResult {
    const lines: string[] = [];
    const summary: string[] = [];
    const preconditions: string[] = [];
    const tokens: Record<string, string> = {};
    applySteps({
      ...this.dependencies,
      transaction,
      tokens,
      now: this.dependencies.clock.now(),
      addLine(line) {
        lines.push(line);
        summary.push(line);
      },
      addSummarizedLines(fullLines, summaryLines) {
        lines.push(...fullLines);
        summary.push(...summaryLines);
      },
      addPrecondition: (value) => preconditions.push(value),
      markModified: (subject) => preconditions.push(`${subject} ${incrementSubjectRevision(transaction, subject)}`),
    });
    const [renderedText, summaryText] = [lines.join("\n"), summary.join("\n")];
    return {
      renderedText,
      summaryText: summaryText === renderedText ? undefined : summaryText,
      preconditionHash: hashSecret(preconditions.join("\n")),
      tokens,
    };
  }

  /** Throws if the plan is unknown, already committed or expired. */
  private loadOpenPlan({ planId, nonce }: CommitRequest): PlanSnapshot {
    const { store, clock } = this.dependencies;
    const plan = findPlan(store, planId, hashSecret(nonce));
    if (!plan) throw createVoidPlanError("No open plan has that planId and nonce.");
    if (plan.isUsed) throw new PurserError("plan_used", "This plan has already been committed.");
    if (clock.now() >= plan.expiresAt)
      throw new PurserError("plan_expired", "This plan has expired. Nothing was changed; make a new one.");
    return JSON.parse(plan.json) as PlanSnapshot;
  }
}
