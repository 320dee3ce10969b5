// The terms that alerts, refusals and plans share. They take plain data, so that every layer can use them.
import { quoteInline } from "../../../lib/text";
import { formatTime } from "../../../lib/time-zone";

const ACTOR_PHRASES = new Map([
  ["cli", "from the terminal"],
  ["dashboard", "from the dashboard"],
  ["http", "through the HTTP API"],
  ["purser", "automatically"],
]);

/** A tag's value is a caller's text, so it is quoted unless it is a plain word. Commands accept both forms. */
export function formatScope(scope: string): string {
  const [, prefix, value] = /^(tag:[^=]+=)(.*)$/s.exec(scope) ?? [];
  return value === undefined || /^(\*|\w+([.-]\w+)*)$/.test(value) ? scope : prefix + quoteInline(value);
}

/** Such as "overall daily cap" or "monthly cap of agent:scout". */
export function formatCapName(scope: string, windowName: string): string {
  return scope === "all" ? `overall ${windowName} cap` : `${windowName} cap of ${formatScope(scope)}`;
}

/** Such as "resets 2 Jul 00:00 (UTC)" or "never resets". */
export function formatCapReset(resetsAt: number | null, timeZone: string): string {
  return resetsAt === null ? "never resets" : `resets ${formatTime(resetsAt, timeZone)} (${timeZone})`;
}

/** Completes a phrase such as "Cap changed …" with "from the terminal", "by Telegram user 12345" or "by agent:scout". */
export function formatActorPhrase(actor: string): string {
  return ACTOR_PHRASES.get(actor) ?? `by ${actor.replace(/^telegram:/, "Telegram user ")}`;
}

export function formatCall({ agent, modelId, door }: { agent: string; modelId: string; door: string }): string {
  return `${agent}'s call to ${quoteInline(modelId)} on ${door}`;
}
