import { redactSecrets } from "../../lib/logger";
import type { QueuedAlert } from "./alert";

// Redacting serialised JSON instead would miss a secret that contains an escaped character.
function redactJsonValue(value: unknown, secrets: readonly string[]): unknown {
  if (typeof value === "string") return redactSecrets(value, secrets);
  if (Array.isArray(value)) return value.map((item) => redactJsonValue(item, secrets));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [redactSecrets(key, secrets), redactJsonValue(item, secrets)]),
  );
}

/** Returns a copy of `alert` with `secrets` redacted from its `text` and from every string in its `fields`. */
export function redactAlert(alert: QueuedAlert, secrets: readonly string[]): QueuedAlert {
  return {
    ...alert,
    text: redactSecrets(alert.text, secrets),
    fields: redactJsonValue(alert.fields, secrets) as QueuedAlert["fields"],
  };
}
