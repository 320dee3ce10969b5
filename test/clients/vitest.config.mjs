import { defineConfig } from "vitest/config";
import baseConfig from "../../vitest.config.mjs";

export default defineConfig({
  test: { ...baseConfig.test, include: ["test/clients/*.e2e.ts"], reporters: ["basic"], testTimeout: 120_000 },
});
