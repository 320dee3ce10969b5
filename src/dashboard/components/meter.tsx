import type { JSX } from "preact";
import { type CapUsage, WARNING_RATIO } from "../lib/budgets";
import { formatAmount, formatLabel } from "../lib/format";

interface MeterProps {
  capUsd: number;
  committedUsd: number;
  heldUsd: number;
}

/** The booked and held shares of a cap. It is decorative, so the caller also shows the amounts as text. */
export function Meter({ capUsd, committedUsd, heldUsd }: MeterProps): JSX.Element {
  const tone = committedUsd >= capUsd ? "danger" : committedUsd >= capUsd * WARNING_RATIO ? "warning" : "info";
  const getWidth = (usd: number): string => `${(100 * usd) / (Math.max(capUsd, committedUsd) || 1)}%`;
  const heldInWindowUsd = Math.min(heldUsd, committedUsd);
  return (
    <div class={`meter tone-${tone}`} aria-hidden="true">
      <span class="booked" style={{ width: getWidth(committedUsd - heldInWindowUsd) }} />
      <span class="held" style={{ width: getWidth(heldInWindowUsd) }} />
    </div>
  );
}

export function CapMeter({ usage, label }: { usage: CapUsage; label?: JSX.Element }): JSX.Element {
  const { budget, windowName, capUsd, committedUsd } = usage;
  const { topUpUsd, untracked } = budget.windows[windowName];
  return (
    <div class="cap-meter">
      <p>
        <span>
          {label} <span class="muted">{label ? windowName : formatLabel(windowName)}</span>
        </span>
        <span class="nowrap">
          {!untracked && formatAmount(committedUsd)}{" "}
          <span class="muted">{untracked ? `${formatAmount(capUsd)} each` : `of ${formatAmount(capUsd)}`}</span>
        </span>
      </p>
      {!untracked && <Meter capUsd={capUsd} committedUsd={committedUsd} heldUsd={budget.heldUsd} />}
      {topUpUsd > 0 && <p class="hint">Includes a top-up of {formatAmount(topUpUsd)}</p>}
    </div>
  );
}
