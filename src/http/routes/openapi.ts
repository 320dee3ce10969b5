import type { RouteOptions } from "fastify";
import { openApiDocumentSchema } from "../../contracts/status";
import type { App } from "../app";

export function registerOpenApiRoutes(app: App): void {
  const routes: RouteOptions[] = [];
  app.addHook("onRoute", (route) => {
    if (route.method !== "HEAD" && !route.schema?.hide) routes.push(route);
  });

  // Built on the first request, so that a worker does not load @fastify/swagger unless it is needed.
  let document: Promise<Record<string, unknown>> | undefined;
  app.get(
    "/openapi.json",
    { schema: { summary: "Get the OpenAPI document", response: { 200: openApiDocumentSchema } } },
    () => (document ??= import("../openapi-document").then(({ buildOpenApiDocument }) => buildOpenApiDocument(routes))),
  );
}
