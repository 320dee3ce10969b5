import type { Command } from "commander";
import fs from "node:fs";
import {
  BILLING_UNIT_ROWS,
  BILLING_UNITS,
  type BillingUnitRow,
  listPricedMediaFees,
} from "../../contracts/billing-units";
import type { PlanInput } from "../../contracts/plans";
import type {
  ApprovedPriceList,
  DriftList,
  ObservedPriceList,
  PriceListCounts,
  PriceRefreshResult,
} from "../../contracts/prices";
import { parsePriceArguments, parseRateInput } from "../../domain/plans/argument-parsers";
import { searchPrices } from "../../domain/pricing/price-search";
import { createValidationError, getErrorMessage } from "../../lib/errors";
import { LIST_TOO_LARGE_MESSAGE, MAX_LIST_BYTES, PUBLIC_FEEDS } from "../../reporting/price-feeds/public-feeds";
import { EXIT_CODES } from "../errors";
import { addExamples, addJsonOption, colour, type JsonOption, printResult, withProgress } from "../output";
import { formatDriftTable, formatListCounts, formatPriceTable, formatUtcDate, type PriceRow } from "../price-table";
import { addFullOption, type PlanOptions, runPlan } from "../run-plan";
import { connectToWorker } from "../worker-connection";

const PRICES_PATH = "/routing-spend/prices";
const APPROVAL_HINT =
  "Approved prices are unchanged. `purser prices drift` shows what differs, and `purser prices approve` approves these.";

/** Such as `8192`, `128k`, `1M` or `200,000`. */
function parseTokenCount(input: string, flag: string): number {
  const [, digits, unit] = /^(\d+|\d{1,3}(?:[,._' ]\d{3})+)([km])?$/i.exec(input.trim()) ?? [];
  if (!digits || (unit && /\D/.test(digits)))
    throw createValidationError(flag, `"${input}" is not a number of tokens, such as 8192 or 128k.`);
  return Number(digits.replace(/\D/g, "")) * (unit ? { k: 1e3, m: 1e6 }[unit.toLowerCase() as "k" | "m"] : 1);
}

function splitFields(input: string, flag: string, format: string): string[] {
  const fields = input.split("/");
  if (fields.length !== format.split("/").length)
    throw createValidationError(flag, `"${input}" does not have the format ${format}.`);
  return fields;
}

function parseRates([input, output]: string[], flag: string): object {
  return { inPerMtok: parseRateInput(input!, flag), outPerMtok: parseRateInput(output!, flag) };
}

function parseLongContext(input: string, flag: string): object {
  const [thresholdTokens, ...rest] = splitFields(input, flag, "TOKENS/IN/OUT");
  return { aboveTokens: parseTokenCount(thresholdTokens!, flag), ...parseRates(rest, flag) };
}

function parseTiers(input: string, flag: string): object {
  const pairs = input.split(/[\s,]+(?=[a-z])/i).map((pair) => /^([\w-]+)=[x×]?(\d+(?:[.,]\d+)?)$/.exec(pair.trim()));
  if (pairs.includes(null))
    throw createValidationError(flag, `"${input}" is not a list of multipliers, such as priority=2,flex=0.5.`);
  return Object.fromEntries(pairs.map((pair) => [pair![1], Number(pair![2]!.replace(",", "."))]));
}

type FlagDefinitions = Record<string, [field: string, help: string, parse: (input: string, flag: string) => unknown]>;

function describeRateFlag({ side, description, defaultMultiple }: BillingUnitRow): string {
  if (side === "fee") return `dollars for ${description}`;
  if (defaultMultiple === undefined) return description;
  return `${description} (${defaultMultiple} times ${BILLING_UNITS[side].label.toUpperCase()})`;
}

const RATE_FLAGS: FlagDefinitions = Object.fromEntries(
  BILLING_UNIT_ROWS.filter(({ cliOption }) => cliOption !== undefined).map((unit) => [
    `--${unit.cliOption} <usd>`,
    [unit.priceField, describeRateFlag(unit), parseRateInput],
  ]),
);

const POINT_FLAGS: FlagDefinitions = {
  "--max-input <tokens>": ["maxInputTokens", "the model's input limit", parseTokenCount],
  "--max-output <tokens>": ["maxOutputTokens", "the model's output limit, for calls that set none", parseTokenCount],
  ...RATE_FLAGS,
  "--long-context <tokens/in/out>": [
    "longContext",
    "the rates above that much input, such as 200k/6/22.50",
    parseLongContext,
  ],
  "--tiers <list>": ["tiers", "multipliers, such as priority=2,flex=0.5", parseTiers],
  "--as-of <date>": ["asOf", "when the provider published the price (now)", String],
};

const POLICY_FLAGS: FlagDefinitions = {
  "--stale-after <days>": ["freshnessSlaDays", "days until a price is stale (45)", Number],
  "--when-stale <mode>": ["staleMode", "book-conservative or fail-closed", (input) => input.toLowerCase()],
  "--conservative <in/out>": [
    "conservativeMax",
    "the rates at which stale prices are booked, or none",
    (input, flag) => (/^none$/i.test(input) ? null : parseRates(splitFields(input, flag, "IN/OUT"), flag)),
  ],
};

/** Adds `flags` to `command`. Returns a getter for the parsed fields of the flags that were passed. */
function addFieldFlags(command: Command, flags: FlagDefinitions): () => object {
  const fields: Record<string, unknown> = {};
  for (const [flag, [field, help, parse]] of Object.entries(flags))
    command.option(flag, help, (input) => (fields[field] = parse(input, flag.split(" ")[0]!)));
  return () => fields;
}

function defineListCommand(command: Command, path: string, emptyMessage: string): void {
  addJsonOption(command)
    .argument("[words...]", "show only prices whose door or model contains every word")
    .action(async (words: string[], options: JsonOption) => {
      const allPrices: PriceRow[] = (await (await connectToWorker()).get<ApprovedPriceList | ObservedPriceList>(path))
        .prices;
      const prices = searchPrices(allPrices, words);
      const noResultsMessage = allPrices.length > 0 ? `No price matches "${words.join(" ")}".` : emptyMessage;
      printResult({ prices }, options, () => (prices.length > 0 ? formatPriceTable(prices) : noResultsMessage));
    });
}

async function refreshFeeds(options: JsonOption): Promise<void> {
  const reply = await withProgress(
    "Reading the feeds",
    (await connectToWorker()).post<PriceRefreshResult>(`${PRICES_PATH}/refresh`),
  );
  const { feeds, failures } = reply;
  if (feeds.length + failures.length === 0) {
    const examples = PUBLIC_FEEDS.map(({ format, url }) => `\n  - { format: ${format}, url: "${url}" }`);
    throw createValidationError(
      "priceFeeds",
      `none is set. Add these to purser.yaml, and run \`purser reload\`:\npriceFeeds:${examples.join("")}`,
    );
  }
  printResult(reply, options, () =>
    [
      ...feeds.map((feed) => formatListCounts(feed.url, feed)),
      ...failures.map(({ url, error }) => colour.red(`${url} was not read: ${error}. Its last prices are kept.`)),
      ...(feeds.length > 0 ? [APPROVAL_HINT] : []),
    ].join("\n"),
  );
  if (failures.length > 0) process.exitCode = EXIT_CODES.failed;
}

async function importFile(file: string, options: JsonOption & { asOf?: string }): Promise<void> {
  let bytes: Buffer, savedAt: number;
  try {
    const { size, mtimeMs } = fs.statSync(file);
    if (size > MAX_LIST_BYTES) throw new Error(LIST_TOO_LARGE_MESSAGE);
    [bytes, savedAt] = [fs.readFileSync(file), Math.floor(mtimeMs)];
  } catch (error) {
    throw createValidationError("file", `${file} cannot be read: ${getErrorMessage(error)}`);
  }
  const counts = await (
    await connectToWorker()
  ).send<PriceListCounts>({
    method: "POST",
    path: `${PRICES_PATH}/import`,
    query: { asOf: options.asOf ?? savedAt },
    body: bytes,
  });
  const dateNote = `The prices are dated ${formatUtcDate(counts.asOf)}${options.asOf ? "" : ", when the file was saved. --as-of gives another date"}.`;
  printResult(counts, options, () => [formatListCounts(file, counts), dateNote, APPROVAL_HINT].join("\n"));
}

const commitPlan = async (request: PlanInput, options?: PlanOptions): Promise<void> =>
  void (await runPlan(request, undefined, options));

export function defineCommand(command: Command): void {
  addExamples(command, [
    "prices",
    "prices set openai gpt-4o 2.50 10 1.25 --max-output 16384",
    "prices set openai whisper-1 --per-second 0.0001",
    "prices refresh",
    "prices approve anthropic",
    "prices renew",
  ]);
  defineListCommand(
    command.command("list", { isDefault: true }).description("List the approved prices, at which calls are booked"),
    PRICES_PATH,
    "No price is approved. Run `purser prices approve`, or `purser prices set DOOR MODEL IN OUT`.",
  );

  const setCommand = command
    .command("set <words...>")
    .usage("DOOR MODEL IN OUT [CACHED] [options]")
    .description("Approve DOOR MODEL IN OUT [CACHED], in dollars per million tokens (PIN)")
    .option("--free", "confirm that the model's rates are zero or nearly zero");
  const getPointFields = addFieldFlags(setCommand, POINT_FLAGS);
  setCommand.action((words: string[], { free }: { free?: boolean }) => {
    const omitsRates = words.length === 2 && (free || listPricedMediaFees(getPointFields()).length > 0);
    const request = parsePriceArguments([...words, ...(omitsRates ? [0, 0] : [])].join(" "));
    return commitPlan({
      ...request,
      keepKnown: true,
      points: request.points.map((point) => ({ ...point, free, ...getPointFields() })),
    });
  });

  const policyCommand = command
    .command("policy <door>")
    .description("Set when a door's prices become stale, and how stale prices are booked (PIN)");
  const getPolicyFields = addFieldFlags(policyCommand, POLICY_FLAGS);
  policyCommand.action((door: string) => {
    if (Object.keys(getPolicyFields()).length === 0)
      throw createValidationError("policy", "give --stale-after, --when-stale or --conservative.");
    return commitPlan({ action: "price-set", door, points: [], ...getPolicyFields() });
  });

  addFullOption(command.command("approve [door] [models...]"))
    .description("Approve observed prices: of these models, of a door, or of every live door (PIN)")
    .action((door: string | undefined, models: string[], options: PlanOptions) =>
      commitPlan({ action: "price-promote", door, modelIds: models.length > 0 ? models : undefined }, options),
    );
  addFullOption(command.command("renew [door]"))
    .description("Renew every approved price, at its observed value if there is one; feeds then keep it fresh (PIN)")
    .action((door: string | undefined, options: PlanOptions) => commitPlan({ action: "price-renew", door }, options));

  addJsonOption(command.command("refresh")).description("Read the price feeds now").action(refreshFeeds);
  addJsonOption(command.command("import <file>"))
    .description("Read a saved copy of LiteLLM's list or of OpenRouter's")
    .option("--as-of <date>", "when the list was current (when the file was saved)")
    .action(importFile);
  defineListCommand(
    command.command("observed").description("List the prices observed in the feeds"),
    `${PRICES_PATH}/observed`,
    "No price has been observed. Run `purser prices refresh`, or `purser prices import FILE`.",
  );
  addJsonOption(command.command("drift"))
    .description("List approved prices that differ from the observed ones, models in use first")
    .action(async (options: JsonOption) =>
      printResult(await (await connectToWorker()).get<DriftList>(`${PRICES_PATH}/drift`), options, ({ drift }) =>
        drift.length > 0 ? formatDriftTable(drift) : "No approved price differs from an observed one.",
      ),
    );
}
