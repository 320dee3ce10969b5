import type { Command } from "commander";
import { setTimeout as delay } from "node:timers/promises";
import { type Connection } from "../../client/connection";
import { PurserError as ClientError } from "../../client/errors";
import type { EventPage, FlowEvent } from "../../contracts/flows/flow";
import { sanitizeLine } from "../../lib/text";
import { addExamples, addJsonOption, formatUtcTime, type JsonOption, printLine, printResult } from "../output";
import { formatTable } from "../table";
import { connectToWorker } from "../worker-connection";

interface AuditOptions extends JsonOption {
  controller?: string;
  after?: string;
  limit: string;
  follow?: boolean;
}

const LONG_POLL_SECONDS = 30;
const RECONNECT_DELAY_MS = 1000;

function formatEventCells(event: FlowEvent): string[] {
  const { from_status: from, to_status: to, waitKind } = event;
  const status = (from === null || from === to ? to : `${from} → ${to}`) + (waitKind ? ` (${waitKind})` : "");
  const { seq, at, flowId, controllerId, revision, op, currentStep } = event;
  return [
    String(seq),
    formatUtcTime(at),
    flowId,
    controllerId,
    String(revision),
    op,
    status,
    sanitizeLine(currentStep ?? ""),
  ];
}

function renderEvents({ events }: EventPage): string {
  if (events.length === 0) return "No events.";
  return formatTable(
    [">Seq", "Time (UTC)", "Flow", "Controller", ">Rev", "Change", "Status", "Step"],
    events.map(formatEventCells),
  );
}

/** Prints events after sequence number `after` indefinitely, and resumes from the last one if the worker restarts. */
async function followEvents(
  connection: Connection,
  filter: object,
  after: number,
  printEvent: (event: FlowEvent) => void,
): Promise<never> {
  for (;;) {
    try {
      const { events, next } = await connection.get<EventPage>("/flows/events", {
        ...filter,
        after,
        wait: LONG_POLL_SECONDS,
      });
      events.forEach(printEvent);
      after = next;
    } catch (error) {
      if (!(error instanceof ClientError) || error.code === "unauthorized") throw error;
      await delay(RECONNECT_DELAY_MS);
    }
  }
}

export function defineCommand(command: Command): void {
  addExamples(addJsonOption(command), [
    "audit",
    "audit FLOW_ID",
    "audit --follow --controller scout",
    "audit --after 0 --limit 1000 --json",
  ])
    .argument("[flowId]", "only events of this flow")
    .option("--controller <name>", "only events of this controller")
    .option("--after <seq>", "start after this event, instead of showing the latest")
    .option("--limit <count>", "the maximum number of events", "50")
    .option("-f, --follow", "keep printing events as they occur; with --json, one per line")
    .action(async (flowId: string | undefined, options: AuditOptions) => {
      const { after, limit, controller: controllerId } = options;
      const connection = await connectToWorker();
      const filter = { flowId: flowId?.trim().toLowerCase(), controllerId };
      const page = await connection.get<EventPage>("/flows/events", {
        ...filter,
        after,
        limit,
        tail: after === undefined,
      });
      if (!options.follow) return printResult(page, options, renderEvents);

      const printEvent = (event: FlowEvent): void =>
        printLine(options.json ? JSON.stringify(event) : formatEventCells(event).join("  "));
      page.events.forEach(printEvent);
      await followEvents(connection, filter, page.next, printEvent);
    });
}
