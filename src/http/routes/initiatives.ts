import { Readable } from "node:stream";
import type { Initiative, InitiativeRecord } from "../../contracts/initiatives/initiative";
import {
  advanceSchema,
  initiativeFilterSchema,
  initiativeParamsSchema,
  initiativePatchSchema,
  newInitiativeSchema,
  phaseChangeSchema,
  phaseParamsSchema,
} from "../../contracts/initiatives/requests";
import { digestSchema, initiativeListSchema, initiativeSchema } from "../../contracts/initiatives/responses";
import type { Initiatives } from "../../domain/initiatives/initiatives";
import { iterateWithYield } from "../../lib/iterate-with-yield";
import { addInitiativeCost, addInitiativeCosts } from "../../reporting/initiative-costs";
import type { Summaries } from "../../reporting/summaries/summaries";
import { AGENT_ACCESS, type App, sendSerialized } from "../app";
import { REPORT_WEIGHT } from "./summaries";

export interface InitiativeRouteDependencies {
  initiatives: Initiatives;
  summaries: Summaries;
}

// `Initiatives` rejects every agent but the owner. Each response runs a report for its cost.
const OWNER_CONFIG = { ...AGENT_ACCESS, schedulingWeight: REPORT_WEIGHT };

/** Serializes `{ [field]: items }` one item at a time, because these lists are not paginated. */
async function* serializeList(field: string, items: object[]): AsyncGenerator<string> {
  yield `{"${field}":[`;
  for await (const [index, item] of iterateWithYield(items.entries()))
    yield (index === 0 ? "" : ",") + JSON.stringify(item);
  yield "]}";
}

export function registerInitiativeRoutes(app: App, { initiatives, summaries }: InitiativeRouteDependencies): void {
  const response = { 200: initiativeSchema };
  const addCost = (initiative: Initiative): Promise<InitiativeRecord> => addInitiativeCost(summaries, initiative);

  app.get(
    "/initiatives",
    {
      schema: {
        summary: "List initiatives by lastTouchedAt, newest first",
        querystring: initiativeFilterSchema,
        response: { 200: initiativeListSchema },
      },
    },
    async ({ query }, reply) =>
      sendSerialized(
        reply,
        Readable.from(serializeList("initiatives", await addInitiativeCosts(summaries, await initiatives.list(query)))),
      ),
  );

  app.get(
    "/initiatives/digest",
    { schema: { summary: "List the initiatives that need attention", response: { 200: digestSchema } } },
    async (_request, reply) =>
      sendSerialized(reply, Readable.from(serializeList("items", await initiatives.getDigest()))),
  );

  app.post(
    "/initiatives",
    { schema: { summary: "Create an initiative", body: newInitiativeSchema, response: { 201: initiativeSchema } } },
    async ({ body }, reply) => reply.code(201).send(await initiatives.create(body).then(addCost)),
  );

  app.get(
    "/initiatives/:id",
    { config: OWNER_CONFIG, schema: { summary: "Get an initiative", params: initiativeParamsSchema, response } },
    ({ params, caller }) => initiatives.get(params.id, caller).then(addCost),
  );

  app.patch(
    "/initiatives/:id",
    {
      config: OWNER_CONFIG,
      schema: {
        summary: "Update an initiative",
        params: initiativeParamsSchema,
        body: initiativePatchSchema,
        response,
      },
    },
    ({ params, body, caller }) => initiatives.update(params.id, body, caller).then(addCost),
  );

  app.delete(
    "/initiatives/:id",
    { schema: { summary: "Remove an initiative", params: initiativeParamsSchema, response } },
    ({ params }) => initiatives.remove(params.id).then(addCost),
  );

  app.post(
    "/initiatives/:id/phase/:phaseId",
    {
      config: OWNER_CONFIG,
      schema: { summary: "Set a phase's status", params: phaseParamsSchema, body: phaseChangeSchema, response },
    },
    ({ params, body, caller }) => initiatives.setPhase(params.id, params.phaseId, body.status, caller).then(addCost),
  );

  app.post(
    "/initiatives/:id/advance",
    {
      config: OWNER_CONFIG,
      schema: {
        summary: "Start the current phase, or finish it and start the next",
        params: initiativeParamsSchema,
        body: advanceSchema,
        response,
      },
    },
    ({ params, caller }) => initiatives.advance(params.id, caller).then(addCost),
  );
}
