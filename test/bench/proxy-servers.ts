// The proxies that the benchmark compares, in front of one fake provider, and equivalent requests for each.
import fs from "node:fs";
import path from "node:path";
import { findFreePort } from "../support/free-port";
import {
  createFixture,
  createScratchDirectory,
  installPeer,
  spawnBackgroundProcess,
  startScriptServer,
  startServer,
  startWorkerProcess,
} from "./fixture";
import { hasFlag } from "./measure";
import { buildConversation } from "./proxy-load";

export const KB = 1024;

const buildMessages = (bytes) =>
  buildConversation(bytes).map(({ text, isUser }) => ({ role: isUser ? "user" : "assistant", content: text }));
export const buildChatBody = (bytes, stream) => ({
  model: "m",
  max_tokens: 4000,
  stream,
  messages: buildMessages(bytes),
});

export const FORMATS = {
  chat: { door: "openai", path: () => "/v1/chat/completions", body: buildChatBody },
  Responses: {
    door: "openai",
    path: () => "/v1/responses",
    body: (bytes, stream) => ({ model: "m", max_output_tokens: 4000, stream, input: buildMessages(bytes) }),
  },
  embeddings: {
    door: "openai",
    path: () => "/v1/embeddings",
    body: (bytes) => ({ model: "m", input: buildConversation(bytes).map(({ text }) => text) }),
  },
  Anthropic: { door: "anthropic", path: () => "/v1/messages", body: buildChatBody },
  Gemini: {
    door: "gemini",
    path: (stream) => `/v1beta/models/m:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
    body: (bytes) => ({
      contents: buildConversation(bytes).map(({ text }) => ({ role: "user", parts: [{ text }] })),
      generationConfig: { maxOutputTokens: 4000 },
    }),
  },
};

function startPortkey() {
  const cwd = installPeer("--before=2026-01-13 @portkey-ai/gateway@1.15.2");
  const main = "node_modules/@portkey-ai/gateway/build/start-server.js";
  // By default, Portkey exits on the unhandled rejection that follows when wrk closes a stream.
  const options = ["--unhandled-rejections=none", "--require", path.join(__dirname, "proxy-loopback.js")];
  return startServer([...options, main, "--headless"], { cwd });
}

/** One process that streams in both directions: the limit for any proxy. */
async function startNginx(provider: string) {
  const [directory, port] = [createScratchDirectory(), await findFreePort()];
  fs.writeFileSync(
    path.join(directory, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }
    http {
      access_log off; client_max_body_size 0; client_body_temp_path body; keepalive_requests 1000000;
      upstream provider { server ${new URL(provider).host}; keepalive 64; keepalive_requests 1000000; }
      server {
        listen 127.0.0.1:${port};
        location / {
          proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection "";
          proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
          client_body_buffer_size 64k;
        }
      }
    }`,
  );
  spawnBackgroundProcess("nginx", ["-p", directory, "-c", "nginx.conf", "-e", "error.log"]);
  return `http://127.0.0.1:${port}`;
}

export async function startServers() {
  const provider = await startScriptServer("proxy-provider.ts");
  const doors = ["openai", "anthropic", "gemini"];
  const fixture = await createFixture({
    doors,
    settings: { doors: Object.fromEntries(doors.map((door) => [door, { baseUrl: provider }])) },
    env: Object.fromEntries(doors.map((door) => [`PURSER_KEY_${door.toUpperCase()}`, `sk-bench-${"0".repeat(40)}`])),
  });
  return {
    provider,
    fixture,
    purser: await startWorkerProcess(fixture),
    bare: await startScriptServer("proxy-bare.ts", provider),
    nginx: hasFlag("peers") ? await startNginx(provider) : undefined,
    portkey: hasFlag("peers") ? await startPortkey() : undefined,
  };
}

/** Equivalent requests for Purser, the baseline proxy, Portkey and the provider itself. */
export function buildRequests(
  { provider, fixture, purser, bare, nginx, portkey },
  { format = FORMATS.chat, bytes = KB, events = 0, eventsPerWrite = events },
) {
  const stream = events > 0;
  const headers = {
    "content-type": "application/json",
    authorization: `Bearer ${fixture.token}`,
    "x-events": `${events}/${eventsPerWrite}`,
  };
  const buildRequest = (base) => ({
    url: base + format.path(stream),
    headers,
    body: JSON.stringify(format.body(bytes, stream)),
  });
  const requests = { purser: buildRequest(`${purser.url}/doors/${format.door}`), bare: buildRequest(bare) };
  if (nginx) requests.nginx = buildRequest(nginx);
  // On Node.js 20, this release of Portkey fails streams and embeddings. It is compared on OpenAI's chat format.
  if (portkey && format === FORMATS.chat && !stream) {
    const portkeyHeaders = { ...headers, "x-portkey-provider": "openai", "x-portkey-custom-host": `${provider}/v1` };
    requests.portkey = { ...buildRequest(portkey), headers: portkeyHeaders };
  }
  return { direct: buildRequest(provider), requests };
}
