import { expect, test } from "vitest";
import { startChat } from "./chat-fixture";

test("/revoke revokes the named agent without a PIN, and nothing for another name", async () => {
  const { telegram, purser } = await startChat();
  const [scout, coder] = [await purser.addAgent("scout"), await purser.addAgent("coder")];

  for (const command of ["/revoke", "/revoke scuot", "/revoke all"]) {
    const afterId = telegram.lastMessageId;
    telegram.sendUserMessage(command);
    await telegram.waitForMessage("Agents: coder, scout.", { afterId });
  }
  expect((await scout.reserve()).status).toBe(201);

  telegram.sendUserMessage("/revoke agent: Scout");
  await telegram.waitForMessage("Revoked: every token of scout");
  expect([(await scout.reserve()).status, (await coder.reserve()).status]).toEqual([401, 201]);
});
