// The limit for any API on node:http: it parses each body and sends a fixed response, with no checks or disk writes.
import http from "node:http";

const server = http.createServer({ keepAliveTimeout: 75_000 }, (request, response) => {
  let text = "";
  request.on("data", (chunk) => (text += chunk));
  request.on("end", () => {
    response.statusCode = JSON.parse(text).reserveId ? 200 : 201;
    response.setHeader("content-type", "application/json").end(JSON.stringify({ reserveId: "bare" }));
  });
});
server.listen({ port: 0, host: "127.0.0.1" }, () => console.log(server.address().port));
