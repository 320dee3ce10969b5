import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { Client } from "undici";
import { describe, expect, test } from "vitest";
import { getLinkToken, simulateRemoteClients } from "../http/dashboard/support";
import { ADMIN_TOKEN } from "../support/api";
import { createCertificate, hasOpenssl } from "../support/connect-proxy";
import { startFakeProvider } from "../support/fake-provider";
import { createTempDirectory, registerCleanup, waitUntil } from "../support/helpers";
import { createProcessFixture, runCli } from "../support/processes";
import { startPurser } from "../support/purser";

const SERVER_NAME = "worker.purser.test";

function createTlsFiles() {
  const directory = createTempDirectory();
  const env = { PURSER_TLS_CERT: path.join(directory, "cert.pem"), PURSER_TLS_KEY: path.join(directory, "key.pem") };
  const replaceCertificate = () => {
    const { cert, key } = createCertificate();
    fs.writeFileSync(env.PURSER_TLS_CERT, cert);
    fs.writeFileSync(env.PURSER_TLS_KEY, key);
    return cert;
  };
  return { env, replaceCertificate, cert: replaceCertificate() };
}

/** One keep-alive connection at a time, which trusts only `ca`. */
function connectWithTls(httpUrl, ca) {
  const client = new Client(httpUrl.replace("http:", "https:"), { connect: { ca, servername: SERVER_NAME } });
  registerCleanup(() => client.destroy());
  return async (method, path, body?, headers = { authorization: `Bearer ${ADMIN_TOKEN}` }) => {
    const response = await client.request({ method, path, headers, body: body && JSON.stringify(body) });
    return { status: response.statusCode, headers: response.headers, body: await response.body.json() };
  };
}

describe.skipIf(!hasOpenssl)("with PURSER_TLS_CERT and PURSER_TLS_KEY", () => {
  test("the API, the proxy and sign-in use HTTPS, and this machine can also use plain HTTP", async () => {
    const { env, cert } = createTlsFiles();
    const settings = { doors: { openai: { baseUrl: (await startFakeProvider()).url } } };
    const purser = await startPurser({ env: { ...env, PURSER_KEY_OPENAI: "sk-fake" }, settings });
    const send = connectWithTls(purser.worker.url, cert);
    const call = { model: "m", max_tokens: 10, messages: [{ role: "user", content: "word ".repeat(60_000) }] };

    expect((await send("POST", "/doors/openai/v1/chat/completions", call)).status).toBe(200);
    await purser.restart();
    expect((await purser.post("/doors/openai/v1/chat/completions", call)).status).toBe(200);

    const sendAfterRestart = connectWithTls(purser.worker.url, cert);
    const { url } = (await sendAfterRestart("POST", "/dashboard/links", { role: "viewer" })).body;
    const { origin } = new URL(url);
    const { headers } = await sendAfterRestart("POST", "/dashboard/session", { token: getLinkToken(url) }, { origin });
    expect([origin, headers["set-cookie"]]).toEqual([
      expect.stringMatching(/^https:/),
      expect.stringMatching(/Secure$/),
    ]);
  });

  test("plain HTTP from another machine gets 426, and a broken handshake harms nothing", async () => {
    const { env, cert } = createTlsFiles();
    const purser = await startPurser({ env, bare: true });
    const socket = net.connect(Number(new URL(purser.worker.url).port), "127.0.0.1").end("\x16 not a handshake");
    await once(socket.resume(), "close");
    simulateRemoteClients();

    expect(await purser.get("/status")).toMatchObject({ status: 426, body: { error: "upgrade_required" } });
    expect((await connectWithTls(purser.worker.url, cert)("GET", "/status")).status).toBe(200);
  });

  test("a reload serves a new certificate and closes no connection, and an invalid pair changes nothing", async () => {
    const { env, cert, replaceCertificate } = createTlsFiles();
    const purser = await startPurser({ env, bare: true });
    const sendOnOldConnection = connectWithTls(purser.worker.url, cert);
    await sendOnOldConnection("GET", "/status");

    const newCert = replaceCertificate();
    expect((await sendOnOldConnection("POST", "/reload")).status).toBe(202);
    // It trusts only the old certificate, so it could not have reconnected.
    expect((await sendOnOldConnection("GET", "/status")).status).toBe(200);

    for (const [key, problem] of [
      [createCertificate().key, /PURSER_TLS_KEY: .* is not the key of the certificate/],
      ["text", /PURSER_TLS_KEY: .* is not an unencrypted PEM private key/],
    ]) {
      fs.writeFileSync(env.PURSER_TLS_KEY, key);
      expect((await purser.post("/reload")).body.message).toMatch(problem);
    }
    expect((await connectWithTls(purser.worker.url, newCert)("GET", "/status")).status).toBe(200);
  });

  test("a missing variable or file stops the start, and names the variable", async () => {
    const { PURSER_TLS_CERT } = createTlsFiles().env;
    await expect(startPurser({ env: { PURSER_TLS_CERT } })).rejects.toThrow("PURSER_TLS_KEY is required");
    await expect(
      startPurser({ env: { PURSER_TLS_CERT, PURSER_TLS_KEY: `${PURSER_TLS_CERT}.missing` } }),
    ).rejects.toThrow("PURSER_TLS_KEY: cannot read");
  });

  test("the CLI works with a self-signed certificate, prints publicUrl, and warns of the expiry", async () => {
    const publicUrl = `https://${SERVER_NAME}`;
    const purser = await startPurser({ env: createTlsFiles().env, settings: { publicUrl } });
    await purser.addAgent("scout");
    const program = [process.execPath, "-p", "process.env.OPENAI_BASE_URL"];

    expect((await runCli(purser, ["run", "--", ...program])).stdout).toContain(`${purser.worker.url}/doors/openai`);
    expect((await runCli(purser, ["agents", "env", "scout"])).stdout).toContain(`${publicUrl}/doors/openai`);
    // The provider key is missing, so doctor sends no request to check it.
    expect((await runCli(purser, ["doctor"])).stdout).toMatch(/warn {2}tls .* expires on/);
  });

  test("a handover fails no HTTPS request", async () => {
    const { env, cert } = createTlsFiles();
    const fixture = await createProcessFixture({ env });
    const holder = await fixture.start();
    const successor = fixture.spawn();
    await waitUntil(() => successor.result.stdout.includes("Standing by"));
    const send = connectWithTls(`http://127.0.0.1:${fixture.port}`, cert);
    const statuses = new Set([(await send("GET", "/status")).status]);

    holder.child.kill("SIGTERM");
    while (holder.result.code === undefined) statuses.add((await send("GET", "/status")).status);

    expect([holder.result.code, ...statuses, (await send("GET", "/status")).status]).toEqual([0, 200, 200]);
  });
});
