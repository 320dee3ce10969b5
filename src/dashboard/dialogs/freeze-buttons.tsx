import type { JSX } from "preact";
import { Button } from "../components/button";
import { showError, showSuccess } from "../components/toast";
import { getErrorMessage, spendClient } from "../lib/api";
import { splitScope } from "../lib/budgets";
import { requestPlan } from "./plan-dialog";

interface FreezeButtonProps {
  scope: string;
  variant: string;
}

/** It freezes without a confirmation, so that stopping the money never takes a second click. */
export function FreezeButton({ scope, variant }: FreezeButtonProps): JSX.Element {
  const isOverall = scope === "all";
  async function freezeScope(): Promise<void> {
    await spendClient.freeze(scope).then(
      () => showSuccess(`${splitScope(scope).name} is frozen.`),
      (error: unknown) => showError(`Nothing was confirmed frozen. ${getErrorMessage(error)}`),
    );
  }
  return (
    <Button
      variant={variant}
      icon={variant === "danger" ? "freeze" : undefined}
      label={isOverall ? "Freeze all spend" : `Freeze ${scope}`}
      onClick={freezeScope}
    >
      {variant === "danger" ? "Freeze all" : "Freeze"}
    </Button>
  );
}

export function UnfreezeButton({ scope, variant }: FreezeButtonProps): JSX.Element {
  return (
    <Button
      variant={variant}
      label={`Unfreeze ${scope}`}
      onClick={() => requestPlan("Confirm unfreeze", { action: "unfreeze", scope })}
    >
      Unfreeze
    </Button>
  );
}
