import { Readable } from "node:stream";
import { callPageSchema, callQuerySchema } from "../../contracts/calls";
import {
  exportRequestSchema,
  exportResponseSchema,
  summaryRequestSchema,
  summarySchema,
} from "../../contracts/summaries";
import type { Caller } from "../../domain/auth/agents";
import { PurserError } from "../../lib/errors";
import { type CallListingDependencies, listCalls } from "../../reporting/call-listing";
import { AGENT_ACCESS, type App, sendSerialized } from "../app";

export type SummaryRouteDependencies = CallListingDependencies;

// Reports run serially in one process, so this limits how many of one caller's can be queued before another's.
export const REPORT_WEIGHT = 32;

/** Restricts an agent's query to its own calls. */
export function restrictToCaller<Query extends { agent?: string }>(caller: Caller, query: Query): Query {
  if (caller.isAdmin) return query;
  if (query.agent !== undefined && query.agent.toLowerCase() !== caller.name.toLowerCase())
    throw new PurserError("forbidden", `agent: a report on "${query.agent}" requires the admin token.`);
  return { ...query, agent: caller.name };
}

const findControllerId = ({ isAdmin, name }: Caller): string | undefined => (isAdmin ? undefined : name);

export function registerSummaryRoutes(app: App, dependencies: SummaryRouteDependencies): void {
  const { summaries } = dependencies;
  app.get(
    "/routing-spend/calls",
    {
      config: { ...AGENT_ACCESS, schedulingWeight: REPORT_WEIGHT },
      schema: {
        summary: "List calls, newest or most expensive first",
        querystring: callQuerySchema,
        response: { 200: callPageSchema },
      },
    },
    async ({ query, caller }) => ({
      calls: await listCalls(dependencies, caller.isAdmin ? query : { ...query, agent: caller.name }),
    }),
  );

  app.get(
    "/routing-spend/summary",
    {
      config: { ...AGENT_ACCESS, schedulingWeight: REPORT_WEIGHT },
      schema: {
        summary: "Summarize booked spend by period and name",
        querystring: summaryRequestSchema,
        response: { 200: summarySchema },
      },
    },
    async ({ query, caller }, reply) =>
      sendSerialized(reply, await summaries.getJson(restrictToCaller(caller, query), findControllerId(caller))),
  );

  app.get(
    "/routing-spend/export.csv",
    {
      config: { ...AGENT_ACCESS, responseMediaType: "text/csv" },
      schema: {
        summary: "Export calls or their sums as CSV",
        querystring: exportRequestSchema,
        response: { 200: exportResponseSchema },
      },
    },
    async ({ query, caller }, reply) =>
      sendSerialized(
        reply,
        Readable.from(summaries.streamCsv(restrictToCaller(caller, query), findControllerId(caller)), {
          objectMode: false,
        }),
      ),
  );
}
