import http from "node:http";
import Fastify from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { SECOND_MS } from "../lib/clock";
import { PurserError } from "../lib/errors";
import { type AccessDependencies, registerAuthorization } from "./access";
import type { App } from "./app";
import { limitConnections } from "./connection-limit";
import { registerViewerFilters } from "./dashboard/viewer-access";
import { createErrorHandler, type ErrorHandlerDependencies } from "./error-handler";
import { registerRequestScheduler, type RequestSchedulerDependencies } from "./request-scheduler";
import { registerRoutes, type RouteDependencies } from "./routes";
import { compileZodValidator } from "./zod-validator";

export type HttpServerDependencies = AccessDependencies &
  ErrorHandlerDependencies &
  RequestSchedulerDependencies &
  RouteDependencies;

const MAX_BODY_BYTES = 1024 * 1024;
const MAX_CONNECTIONS = 10_000;

/** Creates one server for the API and the proxy. It is ready, but not listening. */
export async function createHttpServer(
  dependencies: HttpServerDependencies,
  handleProxyRequest: (request: http.IncomingMessage, response: http.ServerResponse) => boolean,
): Promise<App> {
  const handleError = createErrorHandler(dependencies);
  const app = Fastify({
    bodyLimit: MAX_BODY_BYTES,
    maxParamLength: 256,
    frameworkErrors: handleError,
    // The proxy forwards raw bytes, so it handles its requests before Fastify routes or parses them.
    serverFactory: (handleApiRequest) =>
      http.createServer({ keepAliveTimeout: 75 * SECOND_MS }, (request, response) => {
        if (!handleProxyRequest(request, response)) handleApiRequest(request, response);
      }),
  }).withTypeProvider<ZodTypeProvider>();

  limitConnections(app.server, MAX_CONNECTIONS);
  app.setValidatorCompiler(compileZodValidator);
  // Response schemas are checked by the compiler and the tests. Parsing each response would block the event loop.
  app.setSerializerCompiler(() => (body) => JSON.stringify(body));
  app.setErrorHandler(handleError);
  app.setNotFoundHandler(({ method, url }) => {
    throw new PurserError("not_found", `There is no route ${method} ${url.split("?")[0]!.slice(0, 200)}.`);
  });

  // Every body is parsed as JSON regardless of its content type, because `curl -d` sends a form's content type.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, done) => done(null, body));
  registerAuthorization(app, dependencies);
  registerRequestScheduler(app, dependencies);
  registerViewerFilters(app);

  await registerRoutes(app, dependencies);
  await app.ready();
  return app;
}
