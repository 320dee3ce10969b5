import { formatMediaFees, getMainOutputRate } from "../../src/contracts/price-summary";
import type { PriceView } from "../../src/contracts/prices";
import { parsePriceArguments, tokenizeCommand } from "../../src/domain/plans/argument-parsers";
import { searchPrices } from "../../src/domain/pricing/price-search";
import type { Prices } from "../../src/domain/pricing/prices";
import type { BudgetWindows } from "../../src/domain/spend/budget-windows";
import type { Doors } from "../../src/domain/spend/doors";
import { buildPriceViews } from "../../src/domain/spend/views";
import type { Clock } from "../../src/lib/clock";
import { formatExactUsd } from "../../src/lib/money";
import { formatCount, formatInline } from "../../src/lib/text";
import { formatDate } from "../../src/lib/time-zone";
import { joinLines } from "../telegram/formatting";
import type { Command, CommandResult } from "./command";

const MAX_LISTED_PRICES = 30;
const USAGE_HINT =
  "/prices WORD searches. /prices set DOOR MODEL IN OUT [CACHED] approves a price. /prices renew renews them all.";

export interface PricesCommandDependencies {
  clock: Clock;
  windows: BudgetWindows;
  prices: Prices;
  doors: Doors;
}

function formatPrice(price: PriceView): string {
  const { modelId, inPerMtok, stale } = price;
  const fees = inPerMtok === 0 ? formatMediaFees(price) : undefined;
  const rates = fees ?? `${formatExactUsd(inPerMtok)} / ${formatExactUsd(getMainOutputRate(price))}`;
  return `  ${formatInline(modelId, 60)}: ${rates}${stale ? " 🕰 stale" : ""}`;
}

function formatDoorPrices(door: string, prices: PriceView[], maxListed: number, timeZone: string): string {
  const oldestConfirmedAt = prices.reduce((oldest, { confirmedAt }) => Math.min(oldest, confirmedAt), Infinity);
  const staleCount = prices.filter(({ stale }) => stale).length;
  return joinLines(
    `${door}: ${formatCount(prices.length, "model")}, the oldest from ${formatDate(oldestConfirmedAt, timeZone)}${staleCount > 0 ? `, ${staleCount} stale` : ""}`,
    ...prices.slice(0, maxListed).map(formatPrice),
    prices.length > maxListed && `  …and ${prices.length - maxListed} more`,
  );
}

function listPrices(
  searchTerms: string[],
  { clock, windows, prices, doors }: PricesCommandDependencies,
): CommandResult {
  const matches = searchPrices(buildPriceViews({ prices, doors }, clock.now()), searchTerms);
  if (matches.length === 0)
    return joinLines(
      searchTerms.length > 0 ? "No approved price matches that." : "No price is approved yet.",
      USAGE_HINT,
    );

  const doorNames = [...new Set(matches.map(({ door }) => door))];
  const maxPerDoor =
    matches.length <= MAX_LISTED_PRICES ? MAX_LISTED_PRICES : Math.floor(MAX_LISTED_PRICES / doorNames.length);
  const sections = doorNames.map((door) => {
    const doorPrices = matches.filter((price) => price.door === door);
    return formatDoorPrices(door, doorPrices, maxPerDoor, windows.timeZone);
  });
  return {
    text: joinLines("Approved prices: input / output, per million tokens", ...sections, "", USAGE_HINT),
    actions: [{ kind: "renew" }],
  };
}

export function createPricesCommand(dependencies: PricesCommandDependencies): Command {
  return {
    name: "prices",
    usage: "[word | set DOOR MODEL IN OUT | renew]",
    description: "Show approved prices, or set or renew them (PIN)",
    changesState: true,
    run(argumentText) {
      const [firstToken = "", ...otherTokens] = tokenizeCommand(argumentText);
      switch (firstToken.toLowerCase()) {
        case "set":
          return { plan: { ...parsePriceArguments(argumentText.replace(/^\S+/, "")), keepKnown: true } };
        case "renew":
          return { plan: { action: "price-renew", door: otherTokens[0] } };
        case "":
        case "list":
          return listPrices(otherTokens, dependencies);
        default:
          return listPrices([firstToken, ...otherTokens], dependencies);
      }
    },
  };
}
