import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { IS_LONG_RUN } from "./faults/long-run";
import { PIN } from "./support/api";
import { createTempDirectory, registerCleanup, waitUntil } from "./support/helpers";
import { createProcessFixture, PROJECT_ROOT, spawnProcess } from "./support/processes";

// Installing compiles SQLite, and a git URL does so twice.
const INSTALL_TIMEOUT_MS = 20 * 60_000;

const CONSUMER_SOURCE = `
  import { PurserClient } from "purser";
  const purser = new PurserClient({ url: process.argv[2], token: process.argv[3] });
  purser.spend.reserve({ door: "openai", modelId: "m", inputTokens: 0, maxOutputTokens: 1000 }).then((reservation) => console.log(JSON.stringify(reservation)));
  // @ts-expect-error The next line is a type error only if the package's types are resolved.
  void (() => purser.spend.reserve({ inputTokens: "many" }));`;

async function runSuccessfully(command, args, options) {
  const { code, stdout, stderr } = await spawnProcess(command, args, options).ended;
  expect(code, `${command} ${args.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

const PACKAGE_SOURCES = {
  "npm pack": async (cwd) =>
    path.join(
      cwd,
      (await runSuccessfully("npm", ["pack", "--silent", "--pack-destination", cwd], { cwd: PROJECT_ROOT })).trim(),
    ),
  "a git URL": async () => `git+file://${PROJECT_ROOT}`,
};

test.runIf(IS_LONG_RUN).each(Object.keys(PACKAGE_SOURCES))(
  "the package installed from %s provides the CLI, the pm2 configuration and the typed client",
  async (source) => {
    const cwd = createTempDirectory();
    const fixture = await createProcessFixture();
    const env = { ...fixture.env, PM2_HOME: createTempDirectory(), PM2_DISCRETE_MODE: "true" };
    const resolveBinary = (name, directory = cwd) => path.join(directory, "node_modules/.bin", name);
    fs.writeFileSync(path.join(cwd, "package.json"), "{}");
    await runSuccessfully("npm", ["install", await PACKAGE_SOURCES[source](cwd), "@types/node@20.14.9"], { cwd });

    expect(await runSuccessfully(resolveBinary("purser"), ["demo"], { cwd })).toContain("429 frozen");
    const init = ["init", "--key", "openai=sk-test", "--daily", "1", "--agent", "scout", "--price", "openai m 1 10"];
    const [token] = /purser-[0-9a-f]+/.exec(
      await runSuccessfully(resolveBinary("purser"), init, { cwd, env, input: PIN }),
    );

    const worker = spawnProcess(resolveBinary("purser"), ["start"], { cwd, env });
    await waitUntil(fixture.isServing);
    await fixture.withToken(token).spendUsd(0.1);
    expect(await runSuccessfully(resolveBinary("purser"), ["spend"], { cwd, env })).toContain("$0.10");
    expect((await worker.kill("SIGINT")).code).toBe(0);

    registerCleanup(() => spawnProcess(resolveBinary("pm2", PROJECT_ROOT), ["kill"], { env }).ended);
    await runSuccessfully(resolveBinary("pm2", PROJECT_ROOT), ["start", "node_modules/purser/ecosystem.config.js"], {
      cwd,
      env,
    });
    await waitUntil(fixture.isServing);

    for (const modulePrefix of ["c", "m"])
      fs.writeFileSync(path.join(cwd, `consumer.${modulePrefix}ts`), CONSUMER_SOURCE);
    await runSuccessfully(
      resolveBinary("tsc", PROJECT_ROOT),
      ["--strict", "--module", "node16", "--target", "es2022", "consumer.cts", "consumer.mts"],
      { cwd },
    );
    for (const modulePrefix of ["c", "m"]) {
      const output = await runSuccessfully(
        process.execPath,
        [`consumer.${modulePrefix}js`, `http://127.0.0.1:${fixture.port}`, token],
        {
          cwd,
        },
      );
      expect(JSON.parse(output)).toMatchObject({ reserveUsd: 0.01 });
    }
  },
  INSTALL_TIMEOUT_MS,
);
