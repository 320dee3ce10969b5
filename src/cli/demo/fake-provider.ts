import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";

export interface FakeProvider {
  url: string;
  callCount: number;
  close(): void;
}

/** A loopback server whose reply to every request is a chat completion with 2,000 input and 8,000 output tokens. */
export async function startFakeProvider(): Promise<FakeProvider> {
  const server = http.createServer((request, response) => {
    provider.callCount += 1;
    request.resume().on("end", () => {
      response.setHeader("content-type", "application/json");
      response.end(
        JSON.stringify({
          object: "chat.completion",
          choices: [
            { index: 0, message: { role: "assistant", content: "Let me try that once more." }, finish_reason: "stop" },
          ],
          usage: { prompt_tokens: 2000, completion_tokens: 8000 },
        }),
      );
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const provider: FakeProvider = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    callCount: 0,
    close: () => server.close().closeAllConnections(),
  };
  return provider;
}
