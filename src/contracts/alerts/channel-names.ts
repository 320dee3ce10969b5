// Delivery progress is stored in `alert_cursors.channel` under these names.
export const TELEGRAM_CHANNEL = "telegram";
/** A prefix. A space and a hash of the webhook's format and URL follow it. */
export const WEBHOOK_CHANNEL = "webhook";
