export interface Finding {
  check: string;
  /** A failure stops spending or alerts, or exposes a secret. A warning is a risk of that. */
  level: "ok" | "warning" | "failure";
  text: string;
  fix?: string;
}

export const createPass = (check: string, text: string): Finding => ({ check, level: "ok", text });
export const createWarning = (check: string, text: string, fix: string): Finding => ({
  check,
  level: "warning",
  text,
  fix,
});
export const createFailure = (check: string, text: string, fix: string): Finding => ({
  check,
  level: "failure",
  text,
  fix,
});

/** Returns the findings in `problems`, or one passing finding with `text` if there are none. */
export function listProblemsOrPass(problems: (Finding | false)[], check: string, text: string): Finding[] {
  const findings = problems.filter((problem) => problem !== false);
  return findings.length > 0 ? findings : [createPass(check, text)];
}
