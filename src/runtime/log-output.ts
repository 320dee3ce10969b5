import type { LogOutput } from "../lib/logger";

const MAX_BUFFERED_BYTES = 1024 * 1024;

type StandardStream = NodeJS.WriteStream & { _handle?: { setBlocking(isBlocking: boolean): void } };

/** Wraps stdout or stderr so that a write never blocks or throws. Lines that overflow the buffer are dropped. */
export function createLogOutput(stream: StandardStream): LogOutput {
  // Node writes to a terminal synchronously, so Ctrl-S would block the event loop. No public API changes that.
  if (stream.isTTY) stream._handle?.setBlocking(false);
  // A full disk or a closed pipe must not end the process, and there is nowhere to report it.
  stream.removeAllListeners("error").on("error", () => {});

  let droppedLineCount = 0;
  stream.on("drain", () => {
    if (droppedLineCount > 0)
      console.error(`purser: ${droppedLineCount} log lines were dropped while output was paused`);
    droppedLineCount = 0;
  });
  return {
    isTTY: stream.isTTY,
    write: (line) => (stream.writableLength < MAX_BUFFERED_BYTES ? stream.write(line) : droppedLineCount++),
  };
}
