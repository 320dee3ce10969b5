// The baseline proxy: node:http and undici's lowest-level API, with no authentication, metering or disk writes.
import http from "node:http";
import { Pool } from "undici";

const pool = new Pool(process.argv[2]);
const HOP_BY_HOP_HEADERS = new Set(["connection", "keep-alive", "transfer-encoding"]);

const server = http.createServer({ keepAliveTimeout: 75_000 }, (request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const { host, connection, ...headers } = request.headers;
    pool.dispatch(
      { path: request.url, method: "POST", headers, body: chunks.length === 1 ? chunks[0] : Buffer.concat(chunks) },
      {
        onConnect() {},
        onHeaders(status, rawHeaders, resume) {
          const responseHeaders = [];
          for (let index = 0; index < rawHeaders.length; index += 2) {
            const name = rawHeaders[index].toString("latin1").toLowerCase();
            if (!HOP_BY_HOP_HEADERS.has(name)) responseHeaders.push(name, rawHeaders[index + 1].toString("latin1"));
          }
          response.writeHead(status, responseHeaders).on("drain", resume);
          return true;
        },
        onData: (chunk) => response.write(chunk),
        onComplete: () => void response.end(),
        onError: () => void response.destroy(),
      },
    );
  });
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () => console.log(server.address().port));
