import { setTimeout as delay } from "node:timers/promises";
import { type Connection } from "../../client/connection";
import type { TelegramPairing, TelegramStatus, TestAlertResponse } from "../../contracts/telegram";
import { colour, printLine, withProgress } from "../output";

const POLL_INTERVAL_MS = 1000;

async function waitForPairing(connection: Connection, deadline: number): Promise<boolean> {
  for (; Date.now() < deadline; await delay(POLL_INTERVAL_MS)) {
    const { paired, pairingOpen } = await connection.get<TelegramStatus>("/telegram");
    if (!pairingOpen) return paired && Date.now() < deadline;
  }
  return false;
}

/** Pairs the bot if it is unpaired or `forcePairing` is set. Resolves with whether a test alert was delivered. */
export async function pairAndSendTestAlert(connection: Connection, forcePairing = false): Promise<boolean> {
  if (forcePairing || !(await connection.get<TelegramStatus>("/telegram")).paired) {
    const links = await connection.post<TelegramPairing>("/telegram/pairing");
    printLine(
      `\n${colour.bold("Open one of these on your phone.")} It works once, within 10 minutes, and pairs whoever opens it.`,
    );
    printLine(`  In a private chat:          ${links.privateUrl}`);
    printLine(`  In a group that has topics: ${links.groupUrl}`);
    if (!(await withProgress("Waiting for Telegram", waitForPairing(connection, links.expiresAt)))) {
      printLine(colour.yellow("The links have expired. Run `purser init` again for new ones."));
      return false;
    }
    printLine("Paired.");
  }

  const { delivered } = await withProgress("Sending a test alert", connection.post<TestAlertResponse>("/alerts/test"));
  printLine(
    delivered ? colour.green("A test alert has been delivered.") : colour.yellow("The test alert has not arrived yet."),
  );
  for (const { problem, fix } of (await connection.get<TelegramStatus>("/telegram")).problems)
    printLine(colour.yellow(`${problem} ${fix}`));
  return delivered;
}
