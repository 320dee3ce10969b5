import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { createScratchDirectory } from "./fixture";

const directory = createScratchDirectory();

const LUA_DONE_CALLBACK = `
function done(summary, latency)
  local errors = summary.errors
  print(string.format('RESULT {"requests":%d,"us":%d,"p50":%d,"failed":%d}', summary.requests, summary.duration,
    latency:percentile(50), errors.status + errors.connect + errors.read + errors.write))
end`;

/** Sends `x-purser-tags` with a random number for the `%d` of `tagsFormat`. Both sides of a comparison pay for the callback. */
const buildTagsCallback = (tagsFormat: string) => `
math.randomseed(os.time())
function request()
  wrk.headers["${tagsFormat ? "x-purser-tags" : "x-purser-unused"}"] = string.format("${tagsFormat}", math.random(1000000))
  return wrk.format()
end`;

/** Posts a body with wrk, whose script includes `lua`. Throws if any request fails, since refusals would inflate the rate. */
export async function runWrk({ url, headers, body, concurrency, seconds, tagsFormat = undefined, lua = "" }) {
  const [bodyFile, script] = [path.join(directory, "body.json"), path.join(directory, "post.lua")];
  fs.writeFileSync(bodyFile, body);
  fs.writeFileSync(
    script,
    `wrk.method = "POST"\nwrk.body = io.open([[${bodyFile}]]):read("*a")\n${lua}${LUA_DONE_CALLBACK}`,
  );
  if (tagsFormat !== undefined) fs.appendFileSync(script, buildTagsCallback(tagsFormat));
  const headerArguments = Object.entries(headers).flatMap(([name, value]) => ["-H", `${name}: ${value}`]);
  const options = ["-t1", `-c${concurrency}`, `-d${seconds}s`, "--timeout", "60s", "-s", script, ...headerArguments];
  const { stdout } = await promisify(execFile)("wrk", [...options, url]);
  const { requests, us, p50, failed } = JSON.parse(/^RESULT (.*)$/m.exec(stdout)[1]);
  if (failed > 0) throw new Error(`${failed} of ${requests} requests to ${url} failed.`);
  return { requests, perSecond: (requests * 1e6) / us, p50Ms: p50 / 1000 };
}

/** A conversation of about `bytes` bytes, in turns of up to 2 KB of source code, as a coding agent sends. */
export function buildConversation(bytes: number) {
  const line = 'const greeting = "Hello, " + names.join(" and "); // one of many lines\n';
  const turnBytes = Math.min(bytes - 100, 2000);
  const text = line.repeat(Math.round(turnBytes / JSON.stringify(line).length));
  return Array.from({ length: Math.max(1, Math.round(bytes / 2030)) }, (_, index) => ({
    text,
    isUser: index % 2 === 0,
  }));
}

/** The current and peak resident memory of process `pid`, in MB. */
export function readMemoryUsage(pid: number) {
  const status = fs.readFileSync(`/proc/${pid}/status`, "utf8");
  const readFieldMb = (field) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)[1]) / 1024;
  return { currentMb: readFieldMb("VmRSS"), peakMb: readFieldMb("VmHWM") };
}
