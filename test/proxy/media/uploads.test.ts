import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { MultipartForm } from "../../../src/lib/multipart/multipart-form";
import { BOUNDARY, buildForm, createWav, FORM_HEADERS, startMediaProxy } from "./support";

const points = [
  { modelId: "whisper-1", perSecondUsd: 0.0001 },
  { modelId: "dall-e-2", perImageUsd: 0.02 },
];
const MODEL_PART = ["model", "whisper-1"];
const FILE_PART = ["file", createWav(1)];
const VALID_FORM = buildForm([MODEL_PART, FILE_PART]);

const editForm = (text, replacement) => Buffer.from(VALID_FORM.toString("latin1").replace(text, replacement), "latin1");

async function startUploadProxy(options = {}) {
  const proxy = await startMediaProxy({ points, ...options });
  proxy.provider.answer = () => ({ text: "Hello", usage: { type: "duration", seconds: 1 } });
  return proxy;
}

test("a 25 MB upload and a compressed upload are forwarded byte for byte", async () => {
  const proxy = await startUploadProxy();
  const lists = [
    ["timestamp_granularities[]", "word"],
    ["timestamp_granularities[]", "segment"],
  ];
  const body = buildForm([
    ["file", randomBytes(25 * 1024 * 1024)],
    ["prompt", "é".repeat(5000)],
    ["language", ""],
    ...lists,
    MODEL_PART,
  ]);
  expect((await proxy.upload(body)).status).toBe(200);
  const compressed = gzipSync(VALID_FORM);
  expect((await proxy.upload(compressed, { headers: { ...FORM_HEADERS, "content-encoding": "gzip" } })).status).toBe(
    200,
  );

  const [first, second] = proxy.provider.requests;
  expect(first.headers).toMatchObject(FORM_HEADERS);
  expect([first.body.equals(body), second.body.equals(compressed)]).toEqual([true, true]);
});

test("the forms of fetch and of .NET are accepted", async () => {
  const proxy = await startUploadProxy();
  const body = new FormData();
  body.set("file", new Blob([createWav(1)]), 'grüße "1"; a.wav');
  body.set("model", "whisper-1");
  const headers = { authorization: `Bearer ${proxy.token}` };
  expect(
    (await fetch(proxy.getUrl("/doors/openai/v1/audio/translations"), { method: "POST", headers, body })).status,
  ).toBe(200);

  const dotNetForm = editForm('name="file"; filename="a.bin"', "name=file; filename=a.wav; filename*=utf-8''a.wav");
  expect(
    (await proxy.upload(dotNetForm, { headers: { "content-type": `multipart/form-data; boundary="${BOUNDARY}"` } }))
      .status,
  ).toBe(200);
});

test("a malformed, ambiguous or oversized upload gets an error that names the cause, and costs nothing", async () => {
  const proxy = await startUploadProxy();
  const editsPath = "/doors/openai/v1/images/edits";
  const buildEdit = (...parts) => [["model", "dall-e-2"], ["image", Buffer.from("png")], ...parts];
  const cases = [
    [400, "model: is given more than once", [MODEL_PART, FILE_PART, ["model", "other"]]],
    [400, "is given more than once", [MODEL_PART, FILE_PART, ["Model", "other"]]],
    [400, "model: is given more than once", [["model[]", "other"], MODEL_PART, FILE_PART]],
    [400, "file: is given more than once", [MODEL_PART, FILE_PART, FILE_PART]],
    [
      400,
      "file: must be one file, but the body has 2",
      [MODEL_PART, ["file[]", createWav(1)], ["file[]", createWav(1)]],
    ],
    [400, "file: must be one file, but the body has 0", [MODEL_PART]],
    [400, "file: is empty", [MODEL_PART, ["file", Buffer.alloc(0)]]],
    [400, "model: is required", [FILE_PART]],
    [400, "model: must be a value, not a file", [["model", Buffer.from("whisper-1")], FILE_PART]],
    [400, "model: must not be encoded", [[...MODEL_PART, "\r\nContent-Transfer-Encoding: base64"], FILE_PART]],
    [
      400,
      "model: must be a file or UTF-8 text",
      [[...MODEL_PART, "\r\nContent-Type: text/plain; charset=utf-16"], FILE_PART],
    ],
    [400, "model: has a malformed part header", [[...MODEL_PART, '\r\n ; name="other"'], FILE_PART]],
    [400, "part 1 must have one header", [[...MODEL_PART, '; name="other"'], FILE_PART]],
    [
      400,
      "part 1 must have one header",
      [[...MODEL_PART, '\r\nContent-Disposition: form-data; name="other"'], FILE_PART],
    ],
    [400, "part 2 contains the boundary", [MODEL_PART, ["prompt", `a\n--${BOUNDARY}\nb`], FILE_PART]],
    [400, "_charset_: must be left out", [["_charset_", "utf-16"], MODEL_PART, FILE_PART]],
    [400, "may be truncated", VALID_FORM.subarray(0, 1000)],
    [400, "must end with the closing", Buffer.concat([VALID_FORM, Buffer.from("epilogue")])],
    [400, "part 2 contains the boundary", Buffer.concat([buildForm([MODEL_PART]), VALID_FORM])],
    [400, "must begin with the multipart delimiter", Buffer.alloc(0)],
    [400, "has no multipart parts", []],
    [400, "with one boundary", VALID_FORM, { headers: { "content-type": "multipart/form-data" } }],
    [
      400,
      "with one boundary",
      VALID_FORM,
      { headers: { "content-type": `${FORM_HEADERS["content-type"]}; boundary=b` } },
    ],
    [400, "content-type: must be multipart/form-data", VALID_FORM, { headers: { "content-type": "audio/wav" } }],
    [400, "query parameter n", buildEdit(), { path: `${editsPath}?n=10` }],
    [400, "n: must be a whole number", buildEdit(["n", "1_0"]), { path: editsPath }],
    [400, "image: is required", [["model", "dall-e-2"]], { path: editsPath }],
    [413, "more than 256 multipart parts", Array(257).fill(["include[]", "a"])],
    [
      413,
      "larger than 32 MB",
      [MODEL_PART, ["file", Buffer.alloc(32 * 1024 * 1024)]],
      { headers: { ...FORM_HEADERS, connection: "keep-alive" } },
    ],
  ];
  for (const [status, message, body, options] of cases)
    expect(await proxy.upload(body, options), message).toMatchObject({
      status,
      text: expect.stringContaining(message),
    });
  expect(proxy.provider.requests).toEqual([]);
  expect(await proxy.waitForSettledCalls()).toEqual([]);
});

test("a chain replaces only the model of an upload", async () => {
  const proxy = await startUploadProxy({ settings: { chains: { voice: [{ door: "groq", modelId: "whisper-1" }] } } });
  const path = "/chains/voice/v1/audio/transcriptions";
  await proxy.upload([["model", "any"], FILE_PART], { path });
  await proxy.upload([FILE_PART], { path });
  expect(proxy.provider.requests.map(({ body }) => body.equals(VALID_FORM))).toEqual([true, true]);
});

test("a form is read alike wherever its delimiters fall among the parser's chunks", async () => {
  for (let fileBytes = 128 * 1024 - 120; fileBytes < 128 * 1024; fileBytes++) {
    const file = Buffer.alloc(fileBytes, "\r\n-");
    const bytes = buildForm([
      ["prompt", ""],
      ["file", file],
      ["n", "2"],
      ["mask", file],
    ]);
    const form = await MultipartForm.parse(
      bytes,
      FORM_HEADERS["content-type"],
      new Set(["file", "mask"]),
      async (step) => step(),
    );
    expect(form.values.bytes.toString()).toBe('{"prompt":"","n":2}');
    expect(form.listContents("mask")[0].equals(file)).toBe(true);
  }
});
