import { createHash } from "node:crypto";
import type { Settings } from "../../config/settings";
import { WEBHOOK_CHANNEL } from "../../contracts/alerts/channel-names";
import { HOUR_MS, SECOND_MS } from "../../lib/clock";
import { sendHttpRequest } from "../../lib/http-client";
import type { Logger } from "../../lib/logger";
import type { QueuedAlert } from "./alert";
import type { AlertBatch, AlertChannel } from "./alert-channel";
import { type AlertMergingDependencies, mergeAlerts, toFallbackText } from "./alert-merging";

export interface WebhookChannelDependencies extends AlertMergingDependencies {
  log: Logger;
}

type WebhookSettings = Settings["alerts"]["webhooks"][number];

const SLACK_MAX_MERGED_LENGTH = 3500;
const SLACK_MIN_INTERVAL_MS = SECOND_MS;
const CONTENT_REJECTED_STATUSES = [400, 413, 422];

// Slack parses <!channel> and <url|label> as markup, even with `mrkdwn: false`.
const escapeSlackText = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Posts alerts to a URL: one object per alert in the `json` format, or merged messages in the `slack` format. */
export class WebhookChannel implements AlertChannel {
  readonly name: string;
  readonly label: string;
  readonly isPrimary = false;
  /** The earliest monotonic time of the next request. */
  private nextRequestAt = 0;

  constructor(
    private readonly dependencies: WebhookChannelDependencies,
    private readonly settings: WebhookSettings,
    private readonly signal: AbortSignal,
  ) {
    const { url, format } = settings;
    this.name = `${WEBHOOK_CHANNEL} ${createHash("sha256").update(`${format} ${url}`).digest("hex").slice(0, 16)}`;
    this.label = `the ${format} webhook at ${new URL(url).host}`;
  }

  getDelayMs(): number {
    return this.nextRequestAt - this.dependencies.clock.monotonicNow();
  }

  async deliver(alerts: AlertBatch): Promise<number> {
    const [first] = alerts;
    const { text, count } =
      this.settings.format === "slack"
        ? mergeAlerts(alerts, SLACK_MAX_MERGED_LENGTH, this.dependencies)
        : { text: first.text, count: 1 };
    if (await this.postAlert({ ...first, text })) return count;

    // A rejected alert must not block later ones. The retry omits `fields`, which may have caused the rejection.
    if (!(await this.postAlert({ ...first, text: toFallbackText(first.text), fields: undefined })))
      this.dependencies.log.error(`Skipped alert ${first.id} (${first.kind}): ${this.label} rejected its content.`);
    return 1;
  }

  /** Resolves with false if the receiver rejected the content. Rejects on any other failure. */
  private async postAlert({ id, kind, urgent, raisedAt, text, fields }: QueuedAlert): Promise<boolean> {
    const isSlack = this.settings.format === "slack";
    const body = isSlack
      ? { text: escapeSlackText(text), mrkdwn: false }
      : { id, kind, urgent, raisedAt, text, fields };
    const { status, retryAfterMs } = await sendHttpRequest(this.settings.url, { signal: this.signal, jsonBody: body });
    const delayMs = Math.max(Math.min(retryAfterMs, HOUR_MS), isSlack ? SLACK_MIN_INTERVAL_MS : 0);
    this.nextRequestAt = this.dependencies.clock.monotonicNow() + delayMs;
    if (CONTENT_REJECTED_STATUSES.includes(status)) return false;
    if (status >= 300) throw new Error(`The webhook responded with HTTP status ${status}.`);
    return true;
  }
}
