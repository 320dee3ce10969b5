import type { Settings } from "../config/settings";
import type { Agents } from "../domain/auth/agents";
import type { Pin } from "../domain/auth/pin";
import type { Prices } from "../domain/pricing/prices";
import type { Budgets } from "../domain/spend/budgets";
import type { Doors } from "../domain/spend/doors";

export interface NextStepsDependencies {
  settings: Pick<Settings, "telegram" | "priceFeeds">;
  pin: Pin;
  agents: Agents;
  doors: Doors;
  budgets: Budgets;
  prices: Prices;
}

/** The command that gives `door` its first prices. */
export function getPricingCommand({ priceFeeds }: Pick<Settings, "priceFeeds">, door: string): string {
  return priceFeeds.length > 0
    ? `purser prices refresh && purser prices approve ${door}`
    : `purser prices set ${door} MODEL IN OUT`;
}

/** Lists the setup steps that remain before an agent can spend and alerts reach Telegram. */
export function listNextSteps({ settings, pin, agents, doors, budgets, prices }: NextStepsDependencies): string[] {
  if (!pin.isSet)
    return ["run `purser init` (in a checkout, `npx purser init`) to set a PIN, keys, caps, agents and Telegram."];

  const paidDoors = doors.listPaid();
  const steps = [
    !doors.list().some(({ live }) => live) && "no door is live. Run `purser go-live DOOR`.",
    ...paidDoors.map(
      ({ name, keyRef }) =>
        !budgets.hasCap("all") &&
        !budgets.hasCap(`key:${keyRef}`) &&
        `door ${name} has no cap. Run \`purser cap daily 10\`.`,
    ),
    ...paidDoors.map(
      ({ name }) => !prices.hasAny(name) && `door ${name} has no prices. Run \`${getPricingCommand(settings, name)}\`.`,
    ),
    agents.list().length === 0 && "there is no agent. Run `purser agents add NAME`.",
    !settings.telegram && "alerts are only logged. Run `purser init` to set up Telegram.",
  ];
  return steps.filter((step) => step !== false);
}
