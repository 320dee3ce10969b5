import { type Command, Option } from "commander";
import type { DashboardLink, SignOutResult } from "../../contracts/dashboard";
import { isLoopbackHost } from "../../lib/network-settings";
import { printLine } from "../output";
import { connectToWorker } from "../worker-connection";

const REMOTE_ACCESS_HINT =
  "Sign-in over plain HTTP works only on localhost. Set PURSER_TLS_CERT and PURSER_TLS_KEY, or set publicUrl to the https address of a reverse proxy.";

async function printSignInLink(isViewer: boolean): Promise<void> {
  const role = isViewer ? "viewer" : "operator";
  const { url } = await (await connectToWorker()).post<DashboardLink>("/dashboard/links", { role });
  // Only the link goes to standard output, so that `open "$(purser dashboard)"` works.
  console.error(`This link signs one browser in as ${isViewer ? "a viewer" : "an operator"}, within 10 minutes:`);
  printLine(url);
  const { protocol, hostname } = new URL(url);
  if (protocol === "http:" && !isLoopbackHost(hostname)) console.error(REMOTE_ACCESS_HINT);
}

async function signOutAll(): Promise<void> {
  const connection = await connectToWorker();
  const { endedCount } = await connection.send<SignOutResult>({ method: "DELETE", path: "/dashboard/sessions" });
  printLine(`Every browser is signed out. Sessions and unused links ended: ${endedCount}.`);
}

export function defineCommand(command: Command): void {
  command
    .option("--viewer", "a link for someone who can read spend, budgets, flows and initiatives, and change nothing")
    .addOption(new Option("--sign-out-all", "end every session and unused link").conflicts("viewer"))
    .action((options: { viewer?: boolean; signOutAll?: boolean }) =>
      options.signOutAll ? signOutAll() : printSignInLink(options.viewer ?? false),
    );
}
