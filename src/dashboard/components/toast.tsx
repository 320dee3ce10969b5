import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { Store, useStore } from "../lib/store";
import { Icon } from "./icon";
import { Notice } from "./layout";

const SUCCESS_DURATION_MS = 5000;

const toastStore = new Store<{ text: string; tone: "success" | "danger" } | undefined>(undefined);

export const showSuccess = (text: string): void => toastStore.set({ text, tone: "success" });

/** An error stays until it is dismissed or replaced. */
export const showError = (text: string): void => toastStore.set({ text, tone: "danger" });

const dismissToast = (): void => toastStore.set(undefined);

export function ToastHost(): JSX.Element {
  const toast = useStore(toastStore);
  useEffect(() => {
    if (toast?.tone !== "success") return undefined;
    const timer = setTimeout(dismissToast, SUCCESS_DURATION_MS);
    return () => clearTimeout(timer);
  }, [toast]);

  const dismissButton = (
    <button class="button quiet small square" aria-label="Dismiss" onClick={dismissToast}>
      <Icon name="close" />
    </button>
  );
  return (
    <div class="toast" aria-live="polite">
      {toast && (
        <Notice tone={toast.tone} icon={toast.tone === "success" ? "success" : "warning"} actions={dismissButton}>
          {toast.text}
        </Notice>
      )}
    </div>
  );
}
