import type { Alert, AlertFields, AlertKind } from "../../contracts/alerts";
import { sanitizeText } from "../../lib/text";
import type { RenderedAlert } from "./alert";
import type { AlertContent } from "./templates/alert-template";
import { AUTH_ALERT_TEMPLATES } from "./templates/auth-templates";
import { BILLING_ALERT_TEMPLATES } from "./templates/billing-templates";
import { CHAT_ALERT_TEMPLATES } from "./templates/chat-templates";
import { FLOW_ALERT_TEMPLATES } from "./templates/flow-templates";
import { INSIGHT_ALERT_TEMPLATES } from "./templates/insight-templates";
import { PROXY_ALERT_TEMPLATES } from "./templates/proxy-templates";
import { REPORTING_ALERT_TEMPLATES } from "./templates/reporting-templates";
import { SPEND_ALERT_TEMPLATES } from "./templates/spend-templates";
import { SYSTEM_ALERT_TEMPLATES } from "./templates/system-templates";

const TEMPLATES: { [Kind in AlertKind]: (fields: AlertFields<Kind>) => AlertContent } = {
  ...SPEND_ALERT_TEMPLATES,
  ...PROXY_ALERT_TEMPLATES,
  ...INSIGHT_ALERT_TEMPLATES,
  ...AUTH_ALERT_TEMPLATES,
  ...FLOW_ALERT_TEMPLATES,
  ...REPORTING_ALERT_TEMPLATES,
  ...BILLING_ALERT_TEMPLATES,
  ...CHAT_ALERT_TEMPLATES,
  ...SYSTEM_ALERT_TEMPLATES,
};

/** The only function that turns an alert's fields into text. The text has no control character but the line break. */
export function renderAlert<Kind extends AlertKind>({ kind, fields }: Alert<Kind>): RenderedAlert {
  const content = TEMPLATES[kind](fields);
  return { kind, fields, ...content, text: sanitizeText(content.text) };
}
