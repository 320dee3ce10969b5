// A fake provider that responds immediately from cached bytes. The request header `x-events: 500/10` selects a stream
// of 500 deltas with 10 in each write, and `x-stay-open` a stream that never ends.
import http from "node:http";
import { setImmediate } from "node:timers/promises";
import { buildDefaultReply } from "../support/provider-replies";
import { buildRealisticStream } from "../support/realistic-streams";

const WORDS = [" const", " name", " =", ' "', "Hello", '";\n', " return", " the", " value", ".", " It", " —", " then"];
const FORMATS_BY_SEGMENT = { completions: "chat", responses: "responses", messages: "messages" };
const replies = new Map();

function buildReply(path: string, [eventCount, eventsPerWrite]: number[]) {
  const words = Array.from({ length: eventCount || 60 }, (_, index) => WORDS[(index * index + index / 2) % 13 | 0]);
  if (!eventCount) {
    const reply = buildDefaultReply({ path, json: { model: "m" } }, { input: 250, output: words.length, words });
    return { document: Buffer.from(JSON.stringify(reply)) };
  }
  const events = buildRealisticStream(FORMATS_BY_SEGMENT[path.split("/").at(-1)] ?? "gemini", words);
  const writes = [];
  while (events.length > 0)
    writes.push(Buffer.from(events.splice(0, eventsPerWrite < eventCount ? eventsPerWrite : Infinity).join("")));
  return { writes };
}

async function sendStream(response, writes) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const bytes of writes.slice(0, -1)) await setImmediate(response.write(bytes));
  response.end(writes.at(-1));
}

const server = http.createServer({ keepAliveTimeout: 75_000 }, (request, response) => {
  request.resume().on("end", () => {
    const { "x-events": events = "0", "x-stay-open": staysOpen } = request.headers;
    const key = `${request.url} ${events}`;
    if (!replies.has(key)) replies.set(key, buildReply(request.url.split("?")[0], events.split("/").map(Number)));
    const { document, writes } = replies.get(key);
    if (document)
      response.writeHead(200, { "content-type": "application/json", "content-length": document.length }).end(document);
    else if (staysOpen) response.writeHead(200, { "content-type": "text/event-stream" }).write(writes[0]);
    else void sendStream(response, writes);
  });
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () => console.log(server.address().port));
