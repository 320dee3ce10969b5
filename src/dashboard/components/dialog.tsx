import type { JSX, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { getErrorMessage } from "../lib/api";
import { reloadQueries } from "../lib/query";
import { Store, useStore } from "../lib/store";
import { Button } from "./button";
import { Notice, type ParentProps } from "./layout";

const dialogStore = new Store<VNode | undefined>(undefined);

/** Replaces the open dialog, if there is one. */
export const showDialog = (dialog: VNode): void => dialogStore.set(dialog);

export const closeDialog = (): void => dialogStore.set(undefined);

export const DialogHost = (): JSX.Element => <>{useStore(dialogStore)}</>;

export function Dialog({ title, children }: ParentProps & { title: string }): JSX.Element {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const dialog = dialogRef.current!;
    dialog.showModal();
    dialog.querySelector<HTMLElement>("input, textarea, select")?.focus();
    // The event of `close` below arrives later, when it would close the dialog that replaces this one.
    dialog.addEventListener("close", closeDialog);
    return () => {
      dialog.removeEventListener("close", closeDialog);
      // Closing, unlike removal, returns the focus to the control that opened the dialog.
      dialog.close();
    };
  }, []);
  return (
    <dialog ref={dialogRef} aria-labelledby={titleId}>
      <div class="dialog-header">
        <h2 id={titleId}>{title}</h2>
        <Button variant="quiet small" icon="close" label="Close" onClick={closeDialog} />
      </div>
      {children}
    </dialog>
  );
}

interface FormDialogProps extends ParentProps {
  title: string;
  submitLabel: string;
  isDestructive?: boolean;
  /** The dialog closes when it resolves, unless it has shown another dialog. A rejection is shown in the form. */
  onSubmit(form: FormData): Promise<unknown>;
}

export function FormDialog({ title, submitLabel, isDestructive, onSubmit, children }: FormDialogProps): JSX.Element {
  const [{ isBusy, errorMessage }, setState] = useState<{ isBusy?: boolean; errorMessage?: string }>({});

  async function handleSubmit(event: JSX.TargetedEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    if (isBusy) return;
    const submittedDialog = dialogStore.value;
    setState({ isBusy: true });
    try {
      await onSubmit(new FormData(event.currentTarget));
      if (dialogStore.value === submittedDialog) closeDialog();
      reloadQueries();
    } catch (error) {
      setState({ errorMessage: getErrorMessage(error) });
    }
  }

  return (
    <Dialog title={title}>
      <form onSubmit={handleSubmit} autocomplete="off">
        <div class="dialog-body">{children}</div>
        <div class="dialog-footer">
          {errorMessage && <Notice tone="danger">{errorMessage}</Notice>}
          <Button onClick={closeDialog}>Cancel</Button>
          <button class={`button ${isDestructive ? "danger" : "primary"}`} aria-disabled={isBusy}>
            {submitLabel}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
