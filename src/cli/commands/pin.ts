import type { Command } from "commander";
import { type Pin, pinSchema } from "../../domain/auth/pin";
import type { WithDatabase } from "../injected";
import { addExamples, colour, printLine } from "../output";
import { hasTerminal, promptForSecret } from "../secret-input";

interface PinCommandDependencies {
  withDatabase: WithDatabase<{ pin: Pin }>;
}

/** On a terminal, prompts until a valid PIN has been entered twice. */
export async function promptForNewPin(message = "New PIN (6 to 12 digits)"): Promise<string> {
  for (;;) {
    const pin = await promptForSecret(message);
    if (!hasTerminal()) return pin;
    if (!pinSchema.safeParse(pin).success) printLine(colour.yellow("A PIN is 6 to 12 digits."));
    else if (pin === (await promptForSecret("The same PIN again"))) return pin;
    else printLine(colour.yellow("The two PINs do not match."));
  }
}

export function defineCommand(command: Command, { withDatabase }: PinCommandDependencies): void {
  addExamples(command, ["pin set", "pin set --forgot"])
    .command("set")
    .description("Set the PIN. With no terminal, standard input gives the old one (if any), then the new one.")
    .option("--forgot", "replace it without the old one; this freezes all spending and raises an alert")
    .action(({ forgot }: { forgot?: boolean }) =>
      withDatabase(async ({ pin }) => {
        if (forgot) {
          await pin.reset(await promptForNewPin(), "cli");
          return printLine(
            "The PIN is replaced, and all spending is frozen. Run `purser unfreeze` when you are ready.",
          );
        }
        const oldPin = pin.isSet ? await promptForSecret("Current PIN") : undefined;
        await pin.set(await promptForNewPin(), oldPin, "cli");
        printLine("The PIN is set.");
      }),
    );
}
