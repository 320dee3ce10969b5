import { priceListSchema } from "../../contracts/prices";
import type { Prices } from "../../domain/pricing/prices";
import type { Doors } from "../../domain/spend/doors";
import { buildPriceViews } from "../../domain/spend/views";
import type { Clock } from "../../lib/clock";
import { AGENT_ACCESS, type App } from "../app";

export interface PriceRouteDependencies {
  prices: Prices;
  doors: Doors;
  clock: Clock;
}

export function registerPriceRoutes(app: App, { prices, doors, clock }: PriceRouteDependencies): void {
  app.get(
    "/routing-spend/prices",
    { config: AGENT_ACCESS, schema: { summary: "List approved prices", response: { 200: priceListSchema } } },
    () => ({ prices: buildPriceViews({ prices, doors }, clock.now()) }),
  );
}
