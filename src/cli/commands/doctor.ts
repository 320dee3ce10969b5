import type { Command } from "commander";
import fs from "node:fs";
import { resolveHome } from "../../config/home";
import { getErrorMessage } from "../../lib/errors";
import { sanitizeLine } from "../../lib/text";
import { loadSettings } from "../../operations/settings";
import { createFailure, createWarning, type Finding, listProblemsOrPass } from "../doctor/finding";
import { checkDatabase, checkFiles } from "../doctor/home-checks";
import { checkSpendSetup, type SpendCheckDependencies } from "../doctor/spend-checks";
import { checkTls } from "../doctor/tls-checks";
import { checkWorker, type WorkerCheckDependencies } from "../doctor/worker-checks";
import { EXIT_CODES } from "../errors";
import type { WithDatabase } from "../injected";
import { addExamples, addJsonOption, colour, type JsonOption, printResult } from "../output";

interface DoctorDependencies {
  withDatabase: WithDatabase<SpendCheckDependencies & WorkerCheckDependencies>;
}

function checkSettings(): Finding[] {
  try {
    const settings = loadSettings(process.env);
    const warnings = settings.warnings.map((warning) =>
      createWarning("settings", warning, "Remove that line, or set the variable in the worker's environment."),
    );
    return [
      ...listProblemsOrPass(warnings, "settings", "The environment, .env and purser.yaml are valid."),
      ...checkTls(settings, Date.now()),
    ];
  } catch (error) {
    return [createFailure("settings", getErrorMessage(error), "Correct that setting.")];
  }
}

async function runChecks({ withDatabase }: DoctorDependencies): Promise<Finding[]> {
  const home = resolveHome(process.env);
  if (!fs.existsSync(home.directory))
    return [
      createFailure(
        "files",
        `The home directory ${home.directory} does not exist.`,
        "Run `purser init`, or set PURSER_HOME.",
      ),
    ];

  // File modes are checked first, because opening the database resets them.
  const files = checkFiles(home);
  const [settings, database] = [checkSettings(), await checkDatabase(process.env, home)];
  if ([...settings, database].some(({ level }) => level === "failure")) return [...settings, ...files, database];
  return [
    ...settings,
    ...files,
    database,
    ...(await withDatabase(async (domain) => [...(await checkSpendSetup(domain)), ...(await checkWorker(domain))])),
  ];
}

const LEVEL_LABELS = { ok: colour.green("ok  "), warning: colour.yellow("warn"), failure: colour.red("FAIL") };

function renderFindings({ findings }: { findings: Finding[] }): string {
  return findings
    .map(
      ({ level, check, text, fix }) =>
        `${LEVEL_LABELS[level]}  ${check.padEnd(8)}  ${sanitizeLine(text)}${fix ? `\n${" ".repeat(16)}Fix: ${fix}` : ""}`,
    )
    .join("\n");
}

export function defineCommand(command: Command, dependencies: DoctorDependencies): void {
  addExamples(addJsonOption(command), ["doctor", "doctor --json"]).action(async (options: JsonOption) => {
    const findings = await runChecks(dependencies);
    const hasFailure = findings.some(({ level }) => level === "failure");
    printResult({ ok: !hasFailure, findings }, options, renderFindings);
    if (hasFailure) process.exitCode = EXIT_CODES.failed;
  });
}
