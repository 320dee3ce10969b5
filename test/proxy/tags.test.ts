import { expect, test } from "vitest";
import { buildBody, ENDPOINTS, startProxy } from "./proxy-fixture";

const withTags = (header, otherHeaders = {}) => ({ headers: { "x-purser-tags": header, ...otherHeaders } });
const buildHeader = (tagCount) => Array.from({ length: tagCount }, (_, index) => `k${index}=v`).join(",");

test("a call has its agent's tags, those of its header and the automatic ones, and the provider gets no header", async () => {
  const proxy = await startProxy({ agent: { tags: { team: "research" } } });
  const options = withTags("Customer=Acme%2C%20Inc , TEAM=other", { "x-claude-code-session-id": "s-1" });

  const call = await proxy.callAndSettle("chat", { safety_identifier: "u-1" }, options);

  expect(call.tags).toEqual({ customer: "Acme, Inc", session: "s-1", team: "research", user: "u-1" });
  expect(proxy.provider.requests[0].headers).not.toHaveProperty("x-purser-tags");
});

test("a bad tag gets a 400 that names it, and costs nothing", async () => {
  const proxy = await startProxy({ agent: { tags: { team: "research" } } });
  const namesByHeader = {
    customer: "customer",
    "customer=": "customer",
    "customer=*": "customer",
    "customer=%E0": "customer",
    "customer=a%0Ab": "customer",
    "customer=a, CUSTOMER=b": "customer",
    [`customer=${"a".repeat(129)}`]: "customer",
    "__proto__=a": "__proto__",
    [buildHeader(8)]: "k7",
    [buildHeader(9)]: "k8",
  };
  for (const [header, name] of Object.entries(namesByHeader))
    expect(await proxy.callEndpoint("chat", {}, withTags(header)), header).toMatchObject({
      status: 400,
      text: expect.stringContaining(name),
    });
  for (const tags of [{ customer: 5 }, { customer: "" }, "customer=acme"])
    expect(await proxy.purser.reserve({ tags })).toMatchObject({
      status: 400,
      body: { message: expect.stringContaining("customer") },
    });

  expect([await proxy.purser.listCalls(), proxy.provider.requests]).toEqual([[], []]);
});

test("an automatic tag is shortened or dropped, and never an error", async () => {
  const proxy = await startProxy();
  const getTags = async (user, options?) => (await proxy.callAndSettle("chat", { user }, options)).tags;

  expect(await getTags(`a\n${"b".repeat(5000)}`)).toEqual({ user: expect.stringMatching(/^a\S* ?b+…$/) });
  for (const user of ["*", " ", 5, {}]) expect(await getTags(user)).toEqual({});
  expect(await getTags("u-1", withTags(buildHeader(8)))).not.toHaveProperty("user");
  const body = JSON.stringify(buildBody("chat", { user: "a", User: "b" }));
  expect((await proxy.sendRequest(ENDPOINTS.chat[0], body)).status).not.toBe(400);
});

test.each(["tag:customer=ACME", "tag:customer=*"])("freezing %s ends a call that waits for a top-up", async (scope) => {
  const steps = [{ action: "caps-adjust", scope: "tag:customer=acme", dailyCapUsd: 0 }];
  const proxy = await startProxy({ agent: { topUpWaitSeconds: 200 }, steps });
  const response = proxy.callEndpoint("chat", {}, withTags("customer=Acme"));
  await proxy.waitForQueueLength(1);

  await proxy.purser.freeze(scope);

  expect((await response).refusal).toBe("frozen");
  expect((await proxy.callEndpoint("chat")).refusal).toBeUndefined();
});
