import { setTimeout as delay } from "node:timers/promises";
import type { CommitResult, PlanInput } from "../../contracts/plans";
import type { Store } from "../../db/store";
import type { Outbox } from "../../domain/alerts/outbox";
import type { Pin } from "../../domain/auth/pin";
import type { Plans } from "../../domain/plans/plans";
import type { BudgetWindows } from "../../domain/spend/budget-windows";
import type { Budgets } from "../../domain/spend/budgets";
import type { Freezes } from "../../domain/spend/freezes";
import { buildBudgetViews } from "../../domain/spend/views";
import { formatUsd } from "../../lib/money";
import { colour, printLine } from "../output";
import type { FakeProvider } from "./fake-provider";

export interface ScenarioDependencies {
  url: string | undefined;
  store: Store;
  outbox: Outbox;
  pin: Pin;
  plans: Plans;
  budgets: Budgets;
  windows: BudgetWindows;
  freezes: Freezes;
}

const PIN = "123456";
const MODEL = "demo-model";
const CALL_INTERVAL_MS = process.stdout.isTTY ? 450 : 20;

const printCaption = (text: string): void => printLine(`\n${colour.bold(text)}`);

export async function runScenario(worker: ScenarioDependencies, provider: FakeProvider): Promise<void> {
  const commitPlan = async (request: PlanInput): Promise<CommitResult> =>
    worker.plans.commit({ ...(await worker.plans.render(request, "you")), pin: PIN }, "you");
  const formatDailySpend = (): string => formatUsd(buildBudgetViews(worker, ["all"])[0]!.windows.daily.committedUsd);

  const alerts: string[] = [];
  worker.outbox.onRaised.subscribe(({ kind, text }) => kind !== "plan-committed" && alerts.push(text));
  const flushAlerts = (): void =>
    alerts.splice(0).forEach((text) => printLine(text.replace(/^/gm, colour.cyan("    ┃ "))));

  await worker.pin.set(PIN, undefined, "you");
  const { token } = await commitPlan({
    action: "batch",
    steps: [
      { action: "go-live", door: "openai" },
      { action: "price-set", door: "openai", points: [{ modelId: MODEL, inPerMtok: 3, outPerMtok: 15 }] },
      { action: "caps-adjust", scope: "all", dailyCapUsd: 1 },
      { action: "agent-add", name: "scout" },
    ],
  });

  let callNumber = 0;
  async function sendAgentCall(): Promise<boolean> {
    await delay(CALL_INTERVAL_MS);
    const label = `  call ${String(++callNumber).padStart(2)}`;
    const reply = await fetch(`${worker.url}/doors/openai/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify({
        model: MODEL,
        max_tokens: 8192,
        messages: [{ role: "user", content: "Try again. ".repeat(700) }],
      }),
    });
    await reply.arrayBuffer();
    // The proxy responds before the settle commits. An empty write waits for that commit.
    await worker.store.write(() => {});
    const refusal = colour.red(`${reply.status} ${reply.headers.get("x-purser-refusal")}`);
    printLine(
      `${label}  ${reply.ok ? colour.green("200") : refusal}  ${colour.dim(`${formatDailySpend()} spent today`)}`,
    );
    flushAlerts();
    return reply.ok;
  }

  printCaption(
    "The agent scout is stuck in a loop, under a daily cap of $1.00. Alerts are marked ┃, and would reach you in Telegram.",
  );
  while (await sendAgentCall());
  printCaption("Every retry is refused, and the alert is not repeated.");
  await sendAgentCall();
  await sendAgentCall();

  printCaption("You send /topup 1 and enter your PIN. The agent continues.");
  await commitPlan({ action: "top-up", amountUsd: 1 });
  await sendAgentCall();

  printCaption("You send /freeze. That requires no PIN.");
  await worker.freezes.freeze({ scope: "all", actor: "you" });
  flushAlerts();
  await sendAgentCall();

  printCaption(
    `The agent made ${callNumber} calls. ${provider.callCount} reached the provider, for ${formatDailySpend()} of simulated spend.`,
  );
  printLine("To do this for real: purser init");
}
