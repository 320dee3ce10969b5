import { joinLines } from "../telegram/formatting";
import { CAP_COMMAND, type CapsCommandDependencies, createCapsCommand, TOP_UP_COMMAND } from "./caps";
import type { Command, MenuEntry } from "./command";
import { createDashboardCommand, type DashboardCommandDependencies } from "./dashboard";
import { createFlowsCommand, type FlowsCommandDependencies } from "./flows";
import { FREEZE_MENU_ENTRY } from "./freeze";
import { createInitiativesCommand, type InitiativesCommandDependencies } from "./initiatives";
import { createMuteCommands, type MuteCommandDependencies } from "./mute";
import { createPricesCommand, type PricesCommandDependencies } from "./prices";
import { createRevokeCommand, type RevokeCommandDependencies } from "./revoke";
import { createCallsCommand, createSpendCommand, type SpendCommandDependencies } from "./spend";
import { createStatusCommand, type StatusCommandDependencies } from "./status";
import { createTopicCommand, type TopicCommandDependencies } from "./topic";
import { createUnfreezeCommand, type UnfreezeCommandDependencies } from "./unfreeze";
import { createWhyCommand, type WhyCommandDependencies } from "./why";

export type CommandDependencies = StatusCommandDependencies &
  SpendCommandDependencies &
  WhyCommandDependencies &
  CapsCommandDependencies &
  UnfreezeCommandDependencies &
  RevokeCommandDependencies &
  PricesCommandDependencies &
  FlowsCommandDependencies &
  InitiativesCommandDependencies &
  DashboardCommandDependencies &
  MuteCommandDependencies &
  TopicCommandDependencies;

export interface CommandRegistry {
  menu: readonly MenuEntry[];
  findCommand(name: string): Command | undefined;
}

function formatHelp(menu: readonly MenuEntry[]): string {
  return joinLines(
    ...menu.map(({ name, usage, description }) => `/${name}${usage ? ` ${usage}` : ""}\n    ${description}`),
    "",
    "A target is all, or the name of a key or an agent. Enter the PIN only on the keypad, never as a message.",
  );
}

export function createCommandRegistry(dependencies: CommandDependencies): CommandRegistry {
  const helpCommand: Command = { name: "help", description: "These commands", run: () => formatHelp(menu) };
  const commands = [
    createStatusCommand(dependencies),
    createSpendCommand(dependencies),
    createWhyCommand(dependencies),
    createCallsCommand(dependencies),
    createCapsCommand(dependencies),
    CAP_COMMAND,
    TOP_UP_COMMAND,
    createUnfreezeCommand(dependencies),
    createRevokeCommand(dependencies),
    createPricesCommand(dependencies),
    createFlowsCommand(dependencies),
    createInitiativesCommand(dependencies),
    createDashboardCommand(dependencies),
    ...createMuteCommands(dependencies),
    createTopicCommand(dependencies),
    helpCommand,
  ];
  const menu = [FREEZE_MENU_ENTRY, ...commands];
  return {
    menu,
    findCommand: (name) => (name === "start" ? helpCommand : commands.find((command) => command.name === name)),
  };
}
