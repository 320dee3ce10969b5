/** An action that the operator can take on an alert. A channel that supports buttons shows one for each. */
export type AlertAction =
  | { kind: "freeze"; scope: string }
  /** Opens a top-up plan. Without `scope`, it covers every blocking cap. */
  | { kind: "top-up"; scope?: string; amountUsd: number }
  /** Opens one plan that renews the prices of every live door. */
  | { kind: "renew" }
  /** Opens a plan, such as approving a price or correcting a call. `request` is the body of `POST /plan`. */
  | { kind: "plan"; label: string; request: object }
  /** Approve and Reject for a flow's `human-review` wait. */
  | { kind: "review"; flowId: string; waitInstanceId: string; hasDetails?: boolean }
  /** Creates the successor of a lost or failed flow. */
  | { kind: "retry"; flowId: string };

/** A text file, such as a CSV. */
export interface AlertDocument {
  fileName: string;
  content: string;
}

/** Stored as JSON in `alerts.json`, so its keys are part of the database format. */
export interface RenderedAlert {
  /** Such as `cap-80` or `flow-lost`. Part of the webhook API. */
  kind: string;
  /** Its data, as `ALERT_SCHEMAS` describes it for `kind`. Absent from alerts that were queued in format 1. */
  fields?: object;
  /** Plain text, never markup. */
  text: string;
  /** Logged instead of `text` when `text` contains a flow's private fields. */
  logText?: string;
  /** An urgent alert is delivered first, even while muted. It is merged only within a long urgent backlog. */
  urgent: boolean;
  actions?: AlertAction[];
  /** Overrides the default topic, on a channel that has topics. */
  topicId?: number;
  /** A PNG to send with the text. */
  imageBase64?: string;
  /** A file to send after the text, on a channel that takes files. */
  document?: AlertDocument;
}

export type AlertAttachments = Pick<RenderedAlert, "imageBase64" | "document">;

/** The `id` of an alert that could not be written to the outbox. Stored ids start at 1. */
export const UNSTORED_ALERT_ID = 0;

export interface QueuedAlert extends RenderedAlert, AlertQueue {
  id: number;
  raisedAt: number;
}

/** Highest first. */
export const ALERT_PRIORITIES = ["urgent", "ordinary", "reviews", "notices"] as const;

export type AlertPriority = (typeof ALERT_PRIORITIES)[number];

/** The `agent` of the alerts that no agent caused. */
export const NO_AGENT = "";

/** The alerts of one queue are delivered in the order in which they were raised. */
export interface AlertQueue {
  priority: AlertPriority;
  agent: string;
}

export const getQueueKey = ({ priority, agent }: AlertQueue): string => `${priority} ${agent}`;

// Controllers can raise any number of flow alerts, so those have the lowest priorities and delay no spend alert.
const PRIORITIES_BY_KIND: Partial<Record<string, AlertPriority>> = {
  "flow-review": "reviews",
  "flow-budget": "reviews",
  "flow-review-flood": "reviews",
  "flow-waiting": "notices",
  "flow-ended": "notices",
};

export function getAlertQueue({ urgent, kind, fields = {} }: RenderedAlert): AlertQueue {
  const { agent, controllerId, actor } = fields as Partial<Record<"agent" | "controllerId" | "actor", string | null>>;
  return {
    priority: urgent ? "urgent" : PRIORITIES_BY_KIND[kind] ?? "ordinary",
    agent: agent ?? controllerId ?? actor?.match(/^agent:(.+)/)?.[1] ?? NO_AGENT,
  };
}
