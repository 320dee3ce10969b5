import fs from "node:fs";
import path from "node:path";
import OpenAI from "openai";
import { RECORDED_DATA_DIRECTORY } from "../../support/helpers";
import { startProxy } from "../proxy-fixture";

/** 16-bit mono PCM at 16 kHz. */
export function createWav(seconds) {
  const file = Buffer.alloc(44 + seconds * 32_000, 0x55);
  file.write("RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x3e\0\0\0\x7d\0\0\x02\0\x10\0data", "latin1");
  file.writeUInt32LE(file.length - 8, 4);
  file.writeUInt32LE(file.length - 44, 40);
  return file;
}

export const BOUNDARY = "test-boundary";
export const FORM_HEADERS = { "content-type": `multipart/form-data; boundary=${BOUNDARY}` };

/** Each part is `[name, content, rest]`, in which `rest` follows the name in the part's headers. */
export function buildForm(parts) {
  const chunks = parts.flatMap(([name, content, rest = Buffer.isBuffer(content) ? '; filename="a.bin"' : ""]) => [
    `--${BOUNDARY}\r\nContent-Disposition: form-data; name="${name}"${rest}\r\n\r\n`,
    content,
    "\r\n",
  ]);
  return Buffer.concat([...chunks, `--${BOUNDARY}--\r\n`].map((chunk) => Buffer.from(chunk)));
}

export const formatEvents = (events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`);

export const createRawReply = (type, content) => (_request, response) =>
  void response.writeHead(200, { "content-type": type }).end(content);

export async function collectStream(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

/** Adds an OpenAI client for the door `openai`, and helpers for uploads and bookings. */
export async function startMediaProxy(options) {
  const proxy = await startProxy(options);
  return {
    ...proxy,
    openai: new OpenAI({ baseURL: proxy.getUrl("/doors/openai/v1"), apiKey: proxy.token, maxRetries: 0 }),
    upload: (body, { path = "/doors/openai/v1/audio/transcriptions", headers = FORM_HEADERS } = {}) =>
      proxy.sendRequest(path, Array.isArray(body) ? buildForm(body) : body, { headers }),
    getLastCall: async () => (await proxy.waitForSettledCalls())[0],
  };
}

/** Approves every price that the recorded LiteLLM list has for `doors`, as `purser init` does. */
export async function approveRecordedPrices({ purser }, doors) {
  const list = JSON.parse(fs.readFileSync(path.join(RECORDED_DATA_DIRECTORY, "litellm-prices.json"), "utf8"));
  await purser.post("/routing-spend/prices/import", list);
  await purser.apply({ action: "batch", steps: doors.map((door) => ({ action: "price-promote", door })) });
}
