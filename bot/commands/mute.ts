import { tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import type { BudgetWindows } from "../../src/domain/spend/budget-windows";
import { type Clock, DAY_MS, HOUR_MS } from "../../src/lib/clock";
import { parseDurationMs } from "../../src/lib/duration";
import { createValidationError } from "../../src/lib/errors";
import { formatTime } from "../../src/lib/time-zone";
import type { ChatState } from "../state/chat-state";
import type { Command } from "./command";

const DEFAULT_MUTE_MS = HOUR_MS;
const MAX_MUTE_MS = 7 * DAY_MS;

export interface MuteCommandDependencies {
  clock: Clock;
  windows: BudgetWindows;
  chatState: ChatState;
  /** Makes the alert dispatcher re-evaluate its delays, after a change to the mute or to the alert destination. */
  wakeDispatcher: () => void;
}

/** Parses, for example, `30m`, `1,5 hours`, `1h 30min` or `off`. A number without a unit is in hours. */
function parseMuteMs(argumentText: string): number {
  const input = tokenizeCommand(argumentText).join(" ").toLowerCase().replace(/^for /, "");
  if (input === "") return DEFAULT_MUTE_MS;
  if (input === "off") return 0;
  const durationMs = parseDurationMs(input, "h");
  if (durationMs === undefined || durationMs > MAX_MUTE_MS) {
    throw createValidationError(
      "duration",
      "expected a duration of up to 7 days, such as /mute 30m, /mute 8h or /mute off.",
    );
  }
  return durationMs;
}

export function createMuteCommands({ clock, windows, chatState, wakeDispatcher }: MuteCommandDependencies): Command[] {
  async function muteAlerts(durationMs: number): Promise<string> {
    const mutedUntil = durationMs === 0 ? undefined : clock.now() + durationMs;
    await chatState.setMutedUntil(mutedUntil);
    wakeDispatcher();
    if (mutedUntil === undefined) return "🔔 Unmuted. Any delayed alerts follow.";
    return `🔕 Muted until ${formatTime(mutedUntil, windows.timeZone)}. Urgent alerts still arrive, and the rest follow then. /unmute ends it sooner.`;
  }

  return [
    {
      name: "mute",
      usage: "[8h]",
      description: "Delay alerts that are not urgent",
      changesState: true,
      run: (argumentText) => muteAlerts(parseMuteMs(argumentText)),
    },
    // A separate command, because tapping "/mute off" in a message sends only "/mute".
    { name: "unmute", description: "End a mute", run: () => muteAlerts(0) },
  ];
}
