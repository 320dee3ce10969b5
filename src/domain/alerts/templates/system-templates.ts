import type { SYSTEM_ALERT_SCHEMAS } from "../../../contracts/alerts/system-alerts";
import { formatCount, formatInline, quoteInline } from "../../../lib/text";
import { toZonedDateTime } from "../../../lib/time-zone";
import type { AlertTemplates } from "./alert-template";
import { formatActorPhrase } from "./operator-terms";
import { formatWorkerProblem } from "./worker-text";

const formatTimeWithYear = (timestamp: number, timeZone: string): string =>
  toZonedDateTime(timestamp, timeZone).toFormat("d LLL yyyy HH:mm");

export const SYSTEM_ALERT_TEMPLATES: AlertTemplates<typeof SYSTEM_ALERT_SCHEMAS> = {
  retire: ({ actor }) => ({
    urgent: true,
    text: `📦 Every door was taken out of service ${formatActorPhrase(actor)}, to move to another machine.`,
  }),
  "clock-jump": ({ expectedAt, systemTime, timezone }) => ({
    urgent: true,
    text:
      `⚠️ This machine's clock jumped ahead, from ${formatTimeWithYear(expectedAt, timezone)} to ${formatTimeWithYear(systemTime, timezone)} (${timezone}).\n` +
      "Purser ignores the jump, so no cap resets early and no flow is lost. It follows the clock again when the clock " +
      "is corrected, when a provider or Telegram reports the same time, or when the worker restarts.",
  }),
  test: () => ({ urgent: true, text: "🔔 This is a test alert from Purser. Real ones arrive here too." }),
  "storage-failed": ({ problem, homeDirectory }) => ({
    urgent: true,
    text: `🚨 ${problem}\nEvery paid call is refused until it can be. Check the disk that holds ${homeDirectory}.`,
  }),
  "disk-low": ({ freeMb, totalMb, homeDirectory }) => ({
    urgent: true,
    text:
      `💾 The disk that holds ${homeDirectory} is nearly full: ${freeMb.toLocaleString("en-US")} MB of ${totalMb.toLocaleString("en-US")} MB is free.\n` +
      "Once it is full, every paid call is refused. Free some space, for example by moving old backups to another disk.",
  }),
  "storage-recovered": () => ({
    urgent: false,
    text: "✅ The database can be written again, and calls are being admitted.",
  }),
  "database-unreachable": ({ hostName, problem }) => ({
    urgent: true,
    text: `🚨 ${problem}\nThe worker on ${formatInline(hostName, 80)} refuses every paid call until it can be. Check the PostgreSQL server and the network.`,
  }),
  "worker-vanished": ({ worker, heartbeatAt, timezone, openCallCount, remainingWorkerCount }) => ({
    urgent: true,
    text:
      `⚠️ The worker ${formatInline(worker, 80)} has vanished. Its last heartbeat was on ${formatTimeWithYear(heartbeatAt, timezone)} (${timezone}). ` +
      `Still running: ${formatCount(remainingWorkerCount, "worker")}.` +
      (openCallCount > 0
        ? `\nIt had ${formatCount(openCallCount, "open call")}. Each is booked at the most that it could cost.`
        : ""),
  }),
  "workers-differ": ({ problems }) => ({
    urgent: false,
    text: `⚠️ The workers are not set up alike.\n${problems.map(formatWorkerProblem).join("\n")}\nAfter changing a worker's settings, run on its host: purser reload`,
  }),
  "channel-failed": ({ channel, error }) => ({
    urgent: false,
    text: `⚠️ Alerts are not reaching ${channel}: ${quoteInline(error)}\nThey stay queued, and delivery is retried.`,
  }),
  "alerts-dropped": ({ maxQueuedAlerts }) => ({
    urgent: false,
    text: `⚠️ More than ${maxQueuedAlerts} alerts are undelivered, so the oldest are being dropped, routine ones first. They are in the log.`,
  }),
  "job-failed": ({ job, failureCount, error }) => ({
    urgent: false,
    text: `⚠️ The job ${job} has failed ${failureCount} times in a row: ${quoteInline(error)}\nPurser keeps retrying, and sends an alert when the job recovers.`,
  }),
  "job-recovered": ({ job }) => ({ urgent: false, text: `✅ The job ${job} has recovered.` }),
};
