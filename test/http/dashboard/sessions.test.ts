import { expect, test } from "vitest";
import { startChat } from "../../bot/chat-fixture";
import { postgresTest } from "../../support/database";
import { GROUP_ID, OPERATOR_ID } from "../../support/fake-telegram";
import { runCli } from "../../support/processes";
import { startPurser } from "../../support/purser";
import { createBrowser, createLinkToken, getLinkToken, signIn, simulateRemoteClients } from "./support";

const redeemLink = (purser, token, headers = {}) =>
  createBrowser(purser, undefined, headers).post("/dashboard/session", { token });
const getSessionStatus = async (browser) => (await browser.get("/dashboard/session")).status;

test("a link signs in once, and only hashes are stored", async () => {
  const purser = await startPurser({ bare: true });
  const token = await createLinkToken(purser, "Viewer");
  expect(await getSessionStatus(createBrowser(purser, `purser_session=${token}`))).toBe(401);
  const storedLinks = JSON.stringify(purser.worker.store.tables.dashboardTokens.listLoaded());

  const responses = await Promise.all([redeemLink(purser, token), redeemLink(purser, token)]);

  expect(responses.map(({ status }) => status).sort()).toEqual([200, 401]);
  const { body, headers } = responses.find(({ status }) => status === 200);
  expect(body.role).toBe("viewer");
  const [, sessionToken] = /^purser_session_\d+=(\w+); .*HttpOnly; SameSite=Strict$/.exec(headers["set-cookie"]);
  expect(storedLinks).not.toContain(token);
  expect(JSON.stringify(purser.worker.store.tables.dashboardTokens.listLoaded())).not.toContain(sessionToken);
  expect((await redeemLink(purser, sessionToken)).status).toBe(401);
});

test("a link lasts 10 minutes, and a session 7 days across a restart", async () => {
  const purser = await startPurser({ bare: true });
  const [token, browser] = [await createLinkToken(purser), await signIn(purser)];

  purser.clock.advance({ minutes: 10 });
  expect((await redeemLink(purser, token)).status).toBe(401);
  await purser.restart(() => purser.clock.advance({ days: 6 }));
  expect(await getSessionStatus(browser)).toBe(200);
  await purser.restart(() => purser.clock.advance({ days: 1 }));
  expect(await getSessionStatus(browser)).toBe(401);
});

test("signing out ends one session, and `purser dashboard --sign-out-all` ends every session and link", async () => {
  const purser = await startPurser({ bare: true });
  const [first, second] = [await signIn(purser), await signIn(purser, "viewer")];
  const { stdout } = await runCli(purser, ["dashboard", "--viewer"]);
  expect(stdout).toMatch(new RegExp(`^${purser.worker.url}/dashboard/#token=\\w+\\n$`));

  await first.call("DELETE", "/dashboard/session");
  expect([await getSessionStatus(first), await getSessionStatus(second)]).toEqual([401, 200]);

  expect((await runCli(purser, ["dashboard", "--sign-out-all"])).stdout).toContain("ended: 2");
  expect(await getSessionStatus(second)).toBe(401);
  expect((await redeemLink(purser, getLinkToken(stdout.trim()))).status).toBe(401);
});

test("replacing the admin token ends every session and link", async () => {
  const purser = await startPurser({ bare: true });
  const [token, browser] = [await createLinkToken(purser), await signIn(purser)];

  purser.env.PURSER_TOKEN = "replaced-admin-token";
  expect((await purser.post("/reload")).status).toBe(202);

  expect([await getSessionStatus(browser), (await redeemLink(purser, token)).status]).toEqual([401, 401]);
});

postgresTest("a link and its session work on every worker, and signing out applies to all", async () => {
  const purser = await startPurser({ bare: true });
  const peer = await purser.startPeer();
  const token = await createLinkToken(purser);

  const cookie = (await redeemLink(peer, token)).headers["set-cookie"].split(";")[0];

  expect((await redeemLink(purser, token)).status).toBe(401);
  expect(await getSessionStatus(createBrowser(purser, cookie))).toBe(200);
  await purser.call("DELETE", "/dashboard/sessions");
  expect(await getSessionStatus(createBrowser(peer, cookie))).toBe(401);
});

test("plain HTTP from another machine cannot sign in, and does not use up the link", async () => {
  const purser = await startPurser({ bare: true });
  const token = await createLinkToken(purser);
  await purser.restart(simulateRemoteClients);

  const { status, body } = await redeemLink(purser, token);

  expect([status, body.message]).toEqual([403, expect.stringContaining("PURSER_TLS_CERT")]);
  expect(purser.worker.store.tables.dashboardTokens.listLoaded()).toMatchObject([{ kind: "link" }]);
});

test("behind an https publicUrl, only that origin signs in, and its cookie is Secure", async () => {
  simulateRemoteClients();
  const purser = await startPurser({ bare: true, settings: { publicUrl: "HTTPS://Purser.example.com/ops/" } });
  const { url } = (await purser.post("/dashboard/links", { role: "operator" })).body;
  expect(url).toMatch(/^https:\/\/purser\.example\.com\/ops\/dashboard\/#token=/);
  const origin = "https://purser.example.com";

  for (const headers of [{}, { origin: "http://purser.example.com" }, { origin, host: "rebound.example" }])
    expect((await redeemLink(purser, getLinkToken(url), headers)).status).toBe(403);

  const { headers } = await redeemLink(purser, getLinkToken(url), { origin, host: "purser.example.com" });
  expect(headers["set-cookie"]).toMatch(/; Secure$/);
  // This reverse proxy replaces `Host`, and forwards its own basic authentication.
  const browser = createBrowser(purser, headers["set-cookie"].split(";")[0], { origin, authorization: "Basic eDp5" });
  expect((await browser.post("/routing-spend/freeze")).status).toBe(200);
});

test("/dashboard in a group sends the link only to the operator's private chat", async () => {
  const { telegram, purser } = await startChat();
  await telegram.sendCommand("/help", { chatId: OPERATOR_ID });

  expect((await telegram.sendCommand("/dashboard Viewer", { chatId: GROUP_ID })).text).toContain("private chat");

  const messages = telegram.findMessages("#token=");
  expect(messages.map(({ chatId }) => chatId)).toEqual([OPERATOR_ID]);
  expect((await redeemLink(purser, /#token=(\w+)/.exec(messages[0].text)[1])).body.role).toBe("viewer");
});

test("the page is served compressed with a strict CSP, and its assets are immutable", async () => {
  const purser = await startPurser({ bare: true });
  const browser = createBrowser(purser);
  expect((await browser.get("/")).headers.location).toBe("dashboard/");

  const { headers, body } = await browser.get("/dashboard/");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  expect((await createBrowser(purser, undefined, { "if-none-match": headers.etag }).get("/dashboard/")).status).toBe(
    304,
  );

  const scriptPath = `/dashboard/${/assets\/main-\w+\.js/.exec(body)[0]}`;
  expect((await createBrowser(purser, undefined, { "accept-encoding": "gzip" }).get(scriptPath)).headers).toMatchObject(
    {
      "content-encoding": "gzip",
      "cache-control": expect.stringContaining("immutable"),
    },
  );
  expect((await browser.get("/dashboard/..%2Fsrc%2Fmain.js")).status).toBe(404);
});
