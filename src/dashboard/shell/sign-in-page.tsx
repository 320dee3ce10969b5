import type { JSX } from "preact";
import { Card, Notice } from "../components/layout";
import { Brand } from "./brand";

export function SignInPage({ problem }: { problem?: string }): JSX.Element {
  return (
    <main class="sign-in-page stack">
      <Brand />
      <Card>
        <div class="card-body stack">
          <h1>Sign in with a link</h1>
          {problem && <Notice tone="danger">{problem}</Notice>}
          <p>Run this command, and open the link that it prints. A link works once, for 10 minutes.</p>
          <pre class="text-block">purser dashboard</pre>
          <p class="muted">
            Add <code>--viewer</code> for a link that can change nothing. The operator can also send{" "}
            <code>/dashboard</code> to the bot.
          </p>
        </div>
      </Card>
    </main>
  );
}
