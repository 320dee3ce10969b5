import { type Command, InvalidArgumentError, Option } from "commander";
import { pipeline } from "node:stream/promises";
import { type Connection } from "../../client/connection";
import type { ReconciliationView } from "../../contracts/reconciliation";
import { DIMENSIONS, GRAINS, type SummaryView } from "../../contracts/summaries";
import { getErrorMessage, PurserError } from "../../lib/errors";
import { SPEND_WORD_FIELDS } from "../../reporting/report-words";
import { addSelectionOptions, parseSelection, PERIOD_HELP, type SelectionOptions } from "../call-selection";
import { EXIT_CODES } from "../errors";
import { addExamples, addJsonOption, type JsonOption, printLine, printResult, withProgress } from "../output";
import { runPlan } from "../run-plan";
import {
  formatBillTable,
  formatReconciliation,
  formatSpendHeading,
  formatSpendTable,
  formatUnitemizedNote,
} from "../spend-table";
import { connectToWorker } from "../worker-connection";

interface SpendOptions extends JsonOption, SelectionOptions {
  by?: string;
  thenBy?: string;
  grain?: string;
  top?: string;
  csv?: boolean;
  excel?: boolean;
}

const GROUPING_HELP = `${DIMENSIONS.join(", ")} or tag:KEY`;
const WORDS_SYNTAX = {
  command: "spend",
  usage: `Give ${PERIOD_HELP} and up to two groupings (${GROUPING_HELP}).`,
  extraFields: SPEND_WORD_FIELDS,
};

/** A word that names no dimension is a tag's key, as in `/spend by customer`. */
function expandGrouping(input: string): string {
  const word = input.trim().toLowerCase();
  if (GRAINS.some((grain) => grain === word)) throw new InvalidArgumentError(`Use --grain ${word}.`);
  return DIMENSIONS.find((name) => word === name || word === `${name}s`) ?? `tag:${word.replace(/^tag:/, "")}`;
}

async function exportCsv(connection: Connection, query: object): Promise<void> {
  const response = await connection.openStream({ method: "GET", path: "/routing-spend/export.csv", query });
  await pipeline(response, process.stdout, { end: false }).catch((error: unknown) => {
    throw new PurserError("unavailable", `The export failed (${getErrorMessage(error)}), so the CSV is incomplete.`);
  });
}

async function printSpendReport(words: string[], options: SpendOptions): Promise<void> {
  const { json, csv, excel, top, ...query } = parseSelection(words, options, WORDS_SYNTAX);
  const connection = await connectToWorker();
  if (csv || excel) return exportCsv(connection, { ...query, excel });

  if ((query.period ?? query.from ?? query.to) === undefined) query.period = "month";
  const groupings = query.by ?? query.thenBy ?? query.grain ? [query.by] : json ? ["agent"] : ["agent", "model"];
  const summaries = await Promise.all(
    groupings.map((by) => connection.get<SummaryView>("/routing-spend/summary", { ...query, by, top })),
  );
  printResult(summaries[0]!, { json }, (summary) =>
    [
      formatSpendHeading(summary, query),
      ...(summary.calls > 0 ? summaries.map(formatSpendTable) : []),
      formatUnitemizedNote(summary),
      formatBillTable(summary),
    ]
      .filter(Boolean)
      .join("\n\n"),
  );
}

async function runReconciliation(options: JsonOption & { correct?: boolean }): Promise<void> {
  const connection = await connectToWorker();
  const reply = await withProgress(
    "Fetching the providers' cost reports",
    connection.post<ReconciliationView>("/routing-spend/reconciliation"),
  );
  printResult(
    reply,
    options,
    ({ doors }) => doors.map(formatReconciliation).join("\n\n") || "No paid door has gone live.",
  );
  if (!options.correct) {
    if (reply.doors.some(({ status }) => status === "over-billed")) process.exitCode = EXIT_CODES.failed;
    return;
  }
  const plan = reply.doors.find(({ correctionPlan }) => correctionPlan)?.correctionPlan;
  if (plan) await runPlan(plan, connection);
  else printLine("There is nothing to correct.");
}

export function defineCommand(command: Command): void {
  addExamples(addJsonOption(command), [
    "spend",
    "spend yesterday model",
    "spend --from 2024-07-01 --to 2024-07-31 --grain day --utc",
    "spend week --agent scout --by flow",
    "spend 2024-07 --by tag:customer --then-by model",
    "spend --tag customer=acme --by agent",
    "spend last-month --csv > calls.csv",
    "spend reconcile",
  ])
    .argument("[words...]", `${PERIOD_HELP}, this month unless given, and a grouping`)
    .option("--by <grouping>", GROUPING_HELP, expandGrouping)
    .option("--then-by <grouping>", "a second grouping", expandGrouping)
    .option("--grain <grain>", GRAINS.join(", "))
    .option("--top <count>", "the maximum number of groups with their own rows (1000)")
    .addOption(
      new Option(
        "--csv",
        "print CSV: each call, or the sums of --by and --grain; of all time, unless a period is given",
      ).conflicts(["json", "top"]),
    )
    .addOption(
      new Option("--excel", "like --csv, with the byte order mark that Excel needs").conflicts(["json", "top"]),
    );
  addSelectionOptions(command).action(printSpendReport);

  addJsonOption(command.command("reconcile"))
    .description("Compare the ledger with the providers' own cost reports. Exits 1 if one billed more.")
    .option("--correct", "book calls at their true cost, where it is known (PIN)")
    .action((_options: unknown, self: Command) => runReconciliation(self.optsWithGlobals()));
}
