import type { ZodAny } from "zod";
import {
  driftListSchema,
  observedPriceListSchema,
  observedPriceQuerySchema,
  priceImportBodySchema,
  priceImportQuerySchema,
  priceListCountsSchema,
  priceRefreshSchema,
} from "../../contracts/prices";
import type { Doors } from "../../domain/spend/doors";
import type { ObservedPrices } from "../../reporting/price-feeds/observed-prices";
import type { PriceDrift } from "../../reporting/price-feeds/price-drift";
import type { PriceFeeds } from "../../reporting/price-feeds/price-feeds";
import { MAX_LIST_BYTES } from "../../reporting/price-feeds/public-feeds";
import type { App } from "../app";
import { compileZodValidator } from "../zod-validator";

export interface ObservedPriceRouteDependencies {
  doors: Doors;
  priceFeeds: PriceFeeds;
  observedPrices: ObservedPrices;
  priceDrift: PriceDrift;
}

export async function registerObservedPriceRoutes(
  app: App,
  { doors, priceFeeds, observedPrices, priceDrift }: ObservedPriceRouteDependencies,
): Promise<void> {
  app.post(
    "/routing-spend/prices/refresh",
    { schema: { summary: "Fetch the price feeds", response: { 200: priceRefreshSchema } } },
    () => priceFeeds.refresh(),
  );

  app.get(
    "/routing-spend/prices/observed",
    {
      schema: {
        summary: "List the prices from feeds and imported files",
        querystring: observedPriceQuerySchema,
        response: { 200: observedPriceListSchema },
      },
    },
    ({ query }) => ({
      prices: (query.door ? [doors.getByName(query.door)] : doors.list()).flatMap(({ name }) =>
        observedPrices.listByDoor(name).map(({ point, source }) => ({ door: name, ...point, source })),
      ),
    }),
  );

  app.get(
    "/routing-spend/prices/drift",
    {
      schema: { summary: "List approved prices that differ from observed prices", response: { 200: driftListSchema } },
    },
    async () => ({ drift: await priceDrift.listDriftedModels() }),
  );

  await app.register(async (rawBodyApp: App) => {
    // The body is an unparsed Buffer, so its schema serves only the OpenAPI document.
    rawBodyApp.setValidatorCompiler<ZodAny>((route) =>
      route.httpPart === "body" ? () => true : compileZodValidator(route),
    );
    rawBodyApp.post(
      "/routing-spend/prices/import",
      {
        // A price list is megabytes of JSON. Parsing it on the main thread would delay admissions.
        config: { hasRawBody: true },
        bodyLimit: MAX_LIST_BYTES,
        schema: {
          summary: "Import a saved price list",
          querystring: priceImportQuerySchema,
          body: priceImportBodySchema,
          response: { 200: priceListCountsSchema },
        },
      },
      ({ body, query }) => priceFeeds.importList(Buffer.isBuffer(body) ? body : Buffer.alloc(0), query.asOf),
    );
  });
}
