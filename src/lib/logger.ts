import pino from "pino";

export type Logger = pino.Logger;

export interface LogOutput {
  write(line: string): unknown;
  isTTY?: boolean;
}

// A shorter secret is a placeholder, and redacting it would corrupt ordinary words.
const MIN_SECRET_LENGTH = 8;

export function redactSecrets(text: string, secrets: readonly string[]): string {
  return secrets.reduce(
    (redactedText, secret) =>
      secret.length < MIN_SECRET_LENGTH ? redactedText : redactedText.replaceAll(secret, "[secret]"),
    text,
  );
}

// Libraries attach requests, payloads and tokens to their errors, so only these fields are logged.
function serializeError(error: unknown): object {
  if (!(error instanceof Error)) return { message: String(error) };
  return { message: error.message, code: (error as NodeJS.ErrnoException).code, stack: error.stack };
}

function formatTerminalLine(line: string): string {
  const { time, level, msg, err } = JSON.parse(line) as { time: string; level: string; msg: string; err?: Error };
  return `${time.slice(11, 19)} ${level.padEnd(5)} ${msg}${err ? `: ${err.message}` : ""}\n`;
}

/** Writes JSON lines, or plain text if `output` is a TTY. Every line is redacted of `secrets`. */
export function createLogger(output: LogOutput, secrets: readonly string[], level = "info"): Logger {
  return pino(
    {
      level,
      base: { pid: process.pid },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: serializeError },
    },
    { write: (line) => output.write(redactSecrets(output.isTTY ? formatTerminalLine(line) : line, secrets)) },
  );
}
