import type { PlanInput } from "../../src/contracts/plans";
import type { AlertAction, AlertDocument } from "../../src/domain/alerts/alert";
import type { CommandSender } from "../telegram/command-sender";

export interface CommandReply {
  text: string;
  actions?: AlertAction[];
  image?: Buffer;
  document?: AlertDocument;
}

/** Replies to send, or a plan to show with a PIN keypad. */
export type CommandResult = string | CommandReply | CommandReply[] | { plan: PlanInput };

/** A command's entry in /help and in Telegram's command menu. */
export interface MenuEntry {
  name: string;
  /** The arguments that /help shows after the name. */
  usage?: string;
  description: string;
}

export interface Command extends MenuEntry {
  /** If set, the command is rejected when it arrives more than `MAX_COMMAND_AGE_MS` after it was sent. */
  changesState?: boolean | ((argumentText: string) => boolean);
  /** The message of a thrown `PurserError` is sent to the operator. */
  run(argumentText: string, sender: CommandSender): CommandResult | Promise<CommandResult>;
}
