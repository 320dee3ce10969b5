// The worker runs in this process, so that its stalls can be measured. The client is curl, and the provider a child process.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import {
  createFixture,
  createScratchDirectory,
  runBenchmark,
  spawnBackgroundProcess,
  startInProcessWorker,
} from "./fixture";
import { formatNumber, measureInterleaved, measureLongestStallMs, printResult } from "./measure";

const FILE_BYTES = 25 * 1024 * 1024;
const ROUND_COUNT = 5;

const PROVIDER_SOURCE = `
  const server = require("node:http").createServer((request, response) => request.resume().on("end", () => {
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ text: "Hello", usage: { type: "duration", seconds: 60 } }));
  }));
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));`;

const FILES = {
  "random bytes": () => randomBytes(FILE_BYTES),
  // The smallest frame that MP3 has, so the file has as many as possible.
  "24-byte MP3 frames": () => Buffer.alloc(FILE_BYTES, "\xff\xf3\x14".padEnd(24, "\0"), "latin1"),
  "near matches of the boundary": () => Buffer.alloc(FILE_BYTES, "\r\n" + "-".repeat(26)),
};

runBenchmark(async () => {
  const [port] = await once(spawnBackgroundProcess(process.execPath, ["-e", PROVIDER_SOURCE]).stdout, "data");
  const fixture = await createFixture({
    points: [{ modelId: "whisper-1", perSecondUsd: 0.0001 }],
    settings: { doors: { openai: { baseUrl: `http://127.0.0.1:${Number(port)}` } } },
    env: { PURSER_KEY_OPENAI: `sk-bench-${"0".repeat(40)}` },
  });
  const worker = await startInProcessWorker(fixture);
  const file = path.join(createScratchDirectory(), "audio.mp3");
  const curlArguments = [
    ...["--fail", "--silent", "--noproxy", "*", `${worker.url}/doors/openai/v1/audio/transcriptions`],
    ...["-H", `authorization: Bearer ${fixture.token}`, "-F", "model=whisper-1", "-F", `file=@${file}`],
  ];
  const measureUploadStall = (): Promise<number> => {
    // Spawning blocks the event loop, so it precedes the measurement.
    const upload = promisify(execFile)("curl", curlArguments);
    return measureLongestStallMs(() => upload);
  };

  for (const [name, createContent] of Object.entries(FILES)) {
    fs.writeFileSync(file, createContent());
    const { stallMs } = await measureInterleaved(ROUND_COUNT, { stallMs: measureUploadStall });
    printResult(`Longest stall, 25 MB upload of ${name}`, `${formatNumber(stallMs)} ms`, {
      text: "under 50 ms",
      isMet: stallMs < 50,
    });
  }
  await worker.stop();
});
