import { setImmediate } from "node:timers/promises";
import swagger from "@fastify/swagger";
import Fastify, { type FastifySchema, type RouteOptions } from "fastify";
import { jsonSchemaTransform } from "fastify-type-provider-zod";
import { errorResponseSchema } from "../contracts/errors";
import { readPackageInfo } from "../lib/package-info";
import type { AccessLevel } from "./app";

interface JsonSchema {
  description?: string;
  nullable?: boolean;
  enum?: unknown[];
  anyOf?: JsonSchema[];
}

const TOKEN_REQUIREMENT = { token: [] };

const SECURITY_BY_ACCESS_LEVEL: Record<AccessLevel, Pick<FastifySchema, "security" | "description">> = {
  public: { security: [], description: "Requires no token." },
  optional: { security: [{}, TOKEN_REQUIREMENT], description: "Accepts any valid token, or none." },
  agent: { security: [TOKEN_REQUIREMENT], description: "Requires an agent's token or the admin token." },
  admin: { security: [TOKEN_REQUIREMENT], description: "Requires the admin token." },
};

/**
 * In OpenAPI 3.0.3, `nullable` applies only beside `type`, and does not extend `enum`. zod-to-json-schema assumes
 * otherwise, so its nullable unions and enums would reject null. Modifies `node` in place.
 */
function fixNullableSchemas(node: unknown): void {
  if (typeof node !== "object" || node === null) return;
  const schema = node as JsonSchema;
  if (schema.nullable === true && schema.anyOf) {
    delete schema.nullable;
    schema.anyOf[0]!.nullable = true;
  }
  if (schema.nullable === true && schema.enum) schema.enum = [...schema.enum, null];
  Object.values(node).forEach(fixNullableSchemas);
}

function buildOperationSchema({ url, schema, config }: RouteOptions): FastifySchema {
  const zodSchema = {
    ...SECURITY_BY_ACCESS_LEVEL[config?.access ?? "admin"],
    tags: [url.split("/")[1]!],
    ...schema,
    response: { ...(schema?.response as object), default: errorResponseSchema },
  };
  const operation = jsonSchemaTransform({ schema: zodSchema, url }).schema as FastifySchema;
  fixNullableSchemas(operation);

  // Swagger's `produces` would also apply to the error response, which is always JSON.
  if (config?.responseMediaType) {
    const responses = operation.response as Record<number, object>;
    const { description, ...bodySchema } = responses[200] as JsonSchema;
    responses[200] = { description, content: { [config.responseMediaType]: { schema: bodySchema } } };
  }
  return operation;
}

/** Registers `routes` on a temporary Fastify instance that never listens, and returns its OpenAPI document. */
export async function buildOpenApiDocument(routes: RouteOptions[]): Promise<Record<string, unknown>> {
  const { version, description } = readPackageInfo();
  const app = Fastify({ exposeHeadRoutes: false });
  app.setValidatorCompiler(() => () => true);
  app.setSerializerCompiler(() => JSON.stringify);
  await app.register(swagger, {
    openapi: {
      info: { title: "Purser", version, description },
      components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    },
  });

  for (const route of routes) {
    // Yields to the event loop between routes, so that schema conversion does not delay admissions.
    await setImmediate();
    app.route({ method: route.method, url: route.url, schema: buildOperationSchema(route), handler() {} });
  }
  await app.ready();
  await setImmediate();
  return { ...app.swagger() };
}
