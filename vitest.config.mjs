import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    // Real processes, since SQLite and the watchdog behave differently inside a thread.
    pool: "forks",
    poolOptions: { forks: { isolate: false, minForks: 1, maxForks: 3 } },
    // These only end a test that hangs. A loaded machine takes several times as long as an idle one.
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
