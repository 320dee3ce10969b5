import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { getErrorMessage } from "../lib/api";
import { reloadQueries } from "../lib/query";
import { Icon, type IconName } from "./icon";
import type { ParentProps } from "./layout";
import { showError } from "./toast";

interface ButtonProps extends ParentProps {
  /** Class names, such as `primary` or `quiet small`. */
  variant?: string;
  icon?: IconName;
  /** The accessible name, if the visible text is absent or does not name the button's subject. */
  label?: string;
  /** If it returns a promise, the button is busy until that settles. Then the page reloads, and a rejection is shown. */
  onClick(): unknown;
}

export function Button({ variant = "", icon, label, onClick, children }: ButtonProps): JSX.Element {
  const [isBusy, setIsBusy] = useState(false);

  async function handleClick(): Promise<void> {
    const result = isBusy ? undefined : onClick();
    if (!(result instanceof Promise)) return;
    setIsBusy(true);
    await result.catch((error: unknown) => showError(getErrorMessage(error)));
    setIsBusy(false);
    reloadQueries();
  }

  // `aria-disabled` keeps the keyboard focus, which `disabled` would drop.
  return (
    <button
      type="button"
      class={`button ${variant} ${children ? "" : "square"}`}
      aria-label={label}
      title={children ? undefined : label}
      aria-disabled={isBusy}
      onClick={handleClick}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}
