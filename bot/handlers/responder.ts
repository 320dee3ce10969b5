import type { Health } from "../../src/lib/health";
import type { CommandResult } from "../commands/command";
import type { ReviewDocuments } from "../review-documents";
import type { ButtonRegistry } from "../state/button-registry";
import type { CommandSender } from "../telegram/command-sender";
import { explainError } from "../telegram/formatting";
import { type Messenger, splitMessage } from "../telegram/messenger";
import type { PinKeypads } from "./pin-keypads";

export interface ResponderDependencies {
  health: Health;
  messenger: Messenger;
  buttonRegistry: ButtonRegistry;
  reviewDocuments: ReviewDocuments;
  keypads: PinKeypads;
}

/** Runs commands and sends replies in the background, so that they do not delay later updates. */
export class Responder {
  private readonly backgroundTasks = new Set<Promise<unknown>>();

  constructor(private readonly dependencies: ResponderDependencies) {}

  runInBackground(task: Promise<unknown>): void {
    const trackedTask = task
      .catch((error: unknown) => this.dependencies.health.reportUnexpectedError(error, "A task of the bot failed"))
      .finally(() => this.backgroundTasks.delete(trackedTask));
    this.backgroundTasks.add(trackedTask);
  }

  /** Replies with the result of `getResult`, or with the error that it throws. `sourceKey` is as in `openKeypad`. */
  sendResult(sender: CommandSender, getResult: () => CommandResult | Promise<CommandResult>, sourceKey?: string): void {
    const { health, messenger } = this.dependencies;
    const sendResultOrError = async (): Promise<void> => {
      try {
        await this.deliverResult(await getResult(), sender, sourceKey);
      } catch (error) {
        await messenger.sendTextReply(sender.address, `⚠️ ${explainError(error, health)}`);
      }
    };
    this.runInBackground(sendResultOrError());
  }

  sendText({ address }: Pick<CommandSender, "address">, text: string): void {
    this.runInBackground(this.dependencies.messenger.sendTextReply(address, text));
  }

  async waitForBackgroundTasks(): Promise<void> {
    while (this.backgroundTasks.size > 0) await Promise.all(this.backgroundTasks);
  }

  private async deliverResult(result: CommandResult, sender: CommandSender, sourceKey?: string): Promise<void> {
    const { messenger, buttonRegistry, reviewDocuments, keypads } = this.dependencies;
    if (typeof result === "string") return messenger.sendTextReply(sender.address, result);
    if ("plan" in result) return keypads.openKeypad(result.plan, sender, sourceKey);
    const partsByReply = await Promise.all(
      [result].flat().map(async ({ actions, ...message }) =>
        splitMessage({
          ...message,
          keyboard: await buttonRegistry.createKeyboard(actions),
          document: message.document ?? (await reviewDocuments.findDocument(actions)),
        }),
      ),
    );
    await messenger.sendReply(sender.address, partsByReply.flat());
  }
}
