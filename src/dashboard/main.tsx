import { type JSX, render } from "preact";
import { LoadingState } from "./components/query-result";
import { useStore } from "./lib/store";
import { startThemeTracking } from "./lib/theme";
import { findLinkToken, loadSession, sessionStore } from "./shell/session";
import { Shell } from "./shell/shell";
import { SignInPage } from "./shell/sign-in-page";

function App(): JSX.Element {
  const session = useStore(sessionStore);
  if (session.kind === "loading") return <LoadingState />;
  return session.kind === "signed-in" ? (
    <Shell isOperator={session.role === "operator"} />
  ) : (
    <SignInPage problem={session.problem} />
  );
}

startThemeTracking();
void loadSession();
// Opening a link in a tab that shows the dashboard changes only the fragment.
addEventListener("hashchange", () => findLinkToken() && void loadSession());
render(<App />, document.getElementById("root")!);
