import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { pipeline } from "node:stream";
import tls from "node:tls";
import { createTempDirectory, registerCleanup } from "./helpers";

export const hasOpenssl = spawnSync("openssl", ["version"]).status === 0;

export function createCertificate() {
  const directory = createTempDirectory();
  const [keyFile, certificateFile] = ["key.pem", "certificate.pem"].map((name) => path.join(directory, name));
  const options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=purser.test";
  const fileOptions = ["-keyout", keyFile, "-out", certificateFile];
  execFileSync("openssl", [...options.split(" "), "-addext", "subjectAltName=DNS:*.purser.test", ...fileOptions], {
    stdio: "pipe",
  });
  return { certificateFile, key: fs.readFileSync(keyFile), cert: fs.readFileSync(certificateFile) };
}

/**
 * A CONNECT proxy on loopback, and the only way to reach `NAME.purser.test`. It forwards a tunnel to the loopback
 * server `urlsByName[NAME]`. On port 443 it terminates TLS with the self-signed certificate in `certificateFile`.
 */
export async function startConnectProxy(urlsByName: Record<string, string>, { credentials = undefined } = {}) {
  const { certificateFile, ...tlsOptions } = createCertificate();
  const authorities: string[] = [];
  const sockets: net.Socket[] = [];
  const server = http.createServer().on("connect", ({ url, headers }, socket: net.Socket) => {
    authorities.push(url);
    sockets.push(socket.on("error", () => socket.destroy()));
    if (credentials && headers["proxy-authorization"] !== `Basic ${btoa(credentials)}`)
      return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const client = url.endsWith(":443") ? new tls.TLSSocket(socket, { isServer: true, ...tlsOptions }) : socket;
    const target = net.connect(Number(new URL(urlsByName[url.split(".")[0]]).port), "127.0.0.1");
    pipeline(client, target, client, () => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return { address: `127.0.0.1:${(server.address() as net.AddressInfo).port}`, certificateFile, authorities };
}
