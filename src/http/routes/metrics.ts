import { metricsResponseSchema } from "../../contracts/status";
import type { App } from "../app";

export interface MetricsRouteDependencies {
  renderMetrics(): Promise<{ contentType: string; text: string }>;
}

export function registerMetricsRoutes(app: App, { renderMetrics }: MetricsRouteDependencies): void {
  app.get(
    "/metrics",
    {
      config: { responseMediaType: "text/plain" },
      schema: { summary: "Get Prometheus metrics", response: { 200: metricsResponseSchema } },
    },
    async (_request, reply) => {
      const { contentType, text } = await renderMetrics();
      return reply.type(contentType).send(text);
    },
  );
}
