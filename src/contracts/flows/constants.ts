export const LIVE_STATUSES = ["queued", "running", "waiting"] as const;
export const FLOW_STATUSES = [...LIVE_STATUSES, "succeeded", "failed", "cancelled", "lost"] as const;

export const RETRYABLE_STATUSES: readonly string[] = ["failed", "lost"];

export const MAX_DETAILS_BYTES = 256 * 1024;
export const MAX_COMMENT_LENGTH = 4096;

export const WAIT_KINDS = ["scheduled-tick", "human-review", "reply", "external-call", "cross-agent-callback"] as const;

export const FLOW_ID_PATTERN = /^f[0-9a-z]{1,10}-[0-9a-f]{12}$/;
