import type { NewFlow, Verdict, Wait } from "../contracts/flows/flow";

type WaitFields<Kind extends Wait["kind"]> = Omit<Extract<Wait, { kind: Kind }>, "kind">;

export interface RunOptions extends NewFlow {
  /** What to do while another runner holds the flow. `exit` rejects with `already_running`. Default: `wait`. */
  ifRunning?: "wait" | "exit";
  /** How long after this runner's last heartbeat another may take over. Default: 10 s. */
  leaseMs?: number;
  /** Stops this runner, and leaves the flow for a later run. */
  signal?: AbortSignal;
}

export interface StepContext {
  /** Charges a proxied call to this flow and step. */
  headers: Record<string, string>;
  /** Aborts on a cancel request, and before this runner's lease ends. */
  signal: AbortSignal;
  /** With `stepName`, charges a `spend.reserve` to this flow and step. */
  flowId: string;
  stepName: string;
  /** From 1, in this run. */
  attempt: number;
}

export interface StepOptions {
  /** How many times a step that throws runs again. Default: 0. */
  retries?: number;
  /** The delay before the first retry. It doubles with each one, up to a minute. Default: 1 s. */
  backoffMs?: number;
}

export type ReviewOptions = WaitFields<"human-review">;

export interface ReviewOutcome {
  verdict: Verdict;
  comment?: string;
  /** Such as `admin` or `telegram:12345`. */
  by: string;
}

export interface ReplyOptions extends WaitFields<"reply"> {
  /** Posts the question. It runs as a step once the wait is recorded, so that no reply can arrive too early. */
  send?(context: StepContext): unknown;
}

export interface ReplyOutcome {
  /** Empty if the wait was ended with `resume`. */
  text: string;
  by: string;
}

export interface CallbackContext extends StepContext {
  correlationId: string;
  /** Where to post `{correlationId, payload}`. */
  url: string;
}

export type CallbackOptions = (
  | Omit<WaitFields<"external-call">, "correlationId">
  | Omit<WaitFields<"cross-agent-callback">, "correlationId">
) & {
  /** Default: a random id, which `send` receives. */
  correlationId?: string;
  /** Starts the outside work. It runs as a step once the wait is recorded, so that no callback can arrive too early. */
  send?(context: CallbackContext): unknown;
};

export interface CallbackOutcome<Payload = unknown> {
  payload: Payload;
  by: string;
}

/** The durable operations of a flow's function. Each name must be unique within the flow. */
export interface Step {
  readonly flowId: string;
  /** Runs `work` and stores its result, or returns the result that an earlier run stored. */
  run<Result>(name: string, work: (context: StepContext) => Result, options?: StepOptions): Promise<Awaited<Result>>;
  /** Waits for a number of milliseconds, or until a time. */
  sleep(name: string, duration: number | Date): Promise<void>;
  waitForReview(name: string, options: ReviewOptions): Promise<ReviewOutcome>;
  waitForReply(name: string, options: ReplyOptions): Promise<ReplyOutcome>;
  waitForCallback<Payload = unknown>(name: string, options: CallbackOptions): Promise<CallbackOutcome<Payload>>;
}
