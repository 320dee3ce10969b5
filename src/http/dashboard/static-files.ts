import fs from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import zlib from "node:zlib";
import type { FastifyReply } from "fastify";
import { resolveBuiltModule } from "../../lib/built-module";
import { PurserError } from "../../lib/errors";
import { hashSecret } from "../../lib/secrets";
import { sanitizeLine } from "../../lib/text";

interface StaticFile {
  headers: Record<string, string> & { etag: string };
  body: Buffer;
  gzippedBody: Buffer;
}

const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".txt": "text/plain; charset=utf-8",
  ".svg": "image/svg+xml",
};

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  ...["script-src", "style-src", "img-src", "connect-src"].map((directive) => `${directive} 'self'`),
  ...["base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`),
].join("; ");

const SECURITY_HEADERS = {
  "content-security-policy": CONTENT_SECURITY_POLICY,
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "permissions-policy": "camera=(), geolocation=(), microphone=()",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
};

async function loadFile(directory: string, name: string): Promise<StaticFile> {
  const body = await fs.readFile(path.join(directory, name));
  const headers = {
    ...SECURITY_HEADERS,
    "content-type": MEDIA_TYPES[path.extname(name)]!,
    // The name of an asset contains a hash of its content.
    "cache-control": name.startsWith("assets/") ? "public, max-age=31536000, immutable" : "no-cache",
    etag: `W/"${hashSecret(body.toString())}"`,
    vary: "accept-encoding",
  };
  return { headers, body, gzippedBody: await promisify(zlib.gzip)(body, { level: zlib.constants.Z_BEST_COMPRESSION }) };
}

/** All files are read together, so that a later build cannot remove the assets of the page that is served. */
async function loadFiles(): Promise<Map<string, StaticFile>> {
  const directory = path.resolve(resolveBuiltModule("src/main"), "../../dashboard");
  const names = (await fs.readdir(directory, { recursive: true })).filter((name) => path.extname(name) in MEDIA_TYPES);
  return new Map(await Promise.all(names.map(async (name) => [name, await loadFile(directory, name)] as const)));
}

let filesByName: Map<string, StaticFile> | undefined;

/** Sends the file `name` of the built dashboard. `name` is only a key, so it cannot reach another directory. */
export async function sendStaticFile(reply: FastifyReply, name: string): Promise<FastifyReply> {
  const file = (filesByName ??= await loadFiles()).get(name);
  if (!file) throw new PurserError("not_found", `The dashboard has no file "${sanitizeLine(name, 100)}".`);
  const { "if-none-match": cachedEtag, "accept-encoding": encodings } = reply.request.headers;
  void reply.headers(file.headers);
  if (cachedEtag === file.headers.etag) return reply.code(304).send();
  const acceptsGzip = /\bgzip\b(?! *; *q=0(?!\.0*[1-9]))/i.test(String(encodings));
  return acceptsGzip ? reply.header("content-encoding", "gzip").send(file.gzippedBody) : reply.send(file.body);
}
