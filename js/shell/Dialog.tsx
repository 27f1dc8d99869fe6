import type { ComponentChildren, ComponentType } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useStore } from "../store";

interface Props {
  title: string;
  /** Label and handler of the submit button. If it rejects, the open dialog shows the error. */
  submit?: [label: string, run: () => Promise<unknown>];
  /** Content rendered next to the buttons. */
  footer?: ComponentChildren;
  children: ComponentChildren;
}

/** A button that opens `Form` as the current dialog. */
export function DialogButton({ label, Form }: { label: string; Form: ComponentType }) {
  const store = useStore();
  return (
    <button
      type="button"
      onClick={() => {
        store.dialog.value = <Form />;
      }}
    >
      {label}
    </button>
  );
}

/** A modal form. Open one with `store.dialog.value = <MyDialog />`. */
export function Dialog({ title, submit, footer, children }: Props) {
  const store = useStore();
  const ref = useRef<HTMLDialogElement>(null);
  const [error, setError] = useState<string>();
  const [isBusy, setIsBusy] = useState(false);
  useLayoutEffect(() => ref.current?.showModal(), []);
  const clearError = () => setError(undefined);
  const closeDialog = () => {
    ref.current?.close();
    store.dialog.value = null;
  };
  const onSubmit = async (event: Event) => {
    event.preventDefault();
    setIsBusy(true);
    try {
      await submit?.[1]();
      closeDialog();
    } catch (submitError) {
      setError((submitError as Error).message);
      setIsBusy(false);
    }
  };
  return (
    <dialog ref={ref} class="gsa-dialog" aria-label={title} onCancel={closeDialog}>
      {/* Not on `input`: a render between that and `change` would reset a checkbox or a select. */}
      <form onSubmit={onSubmit} onChange={clearError} onBeforeInput={clearError}>
        <strong class="gsa-dialog-title">{title}</strong>
        <div class="gsa-dialog-body">{children}</div>
        {error && (
          <p class="gsa-error" role="alert">
            {error}
          </p>
        )}
        <div class="gsa-dialog-buttons">
          <span class="gsa-note">
            {store.kernelBusy.value ? "Waiting for the kernel…" : footer}
          </span>
          <button type="button" onClick={closeDialog}>
            {submit ? "Cancel" : "Close"}
          </button>
          {submit && (
            <button type="submit" class="gsa-primary" disabled={isBusy}>
              {submit[0]}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
