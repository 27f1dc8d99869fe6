import { useRef, useState } from "preact/hooks";
import { useStore } from "../store";

/** Read-only Python code with a copy button and, in JupyterLab, an insert-cell button. */
export function CodeBox({ code }: { code: string }) {
  const store = useStore();
  const ref = useRef<HTMLTextAreaElement>(null);
  const [copied, setCopied] = useState(false);
  const copyCode = async () => {
    ref.current?.select();
    // The Clipboard API requires a secure context (HTTPS or localhost).
    if (navigator.clipboard) await navigator.clipboard.writeText(code);
    else document.execCommand("copy");
    setCopied(true);
  };
  const insertCommand = {
    commands: ["notebook:insert-cell-below", "notebook:replace-selection"],
    args: { text: code },
  };
  return (
    <div class="gsa-code">
      <textarea
        ref={ref}
        aria-label="Code"
        readOnly
        wrap="off"
        rows={Math.min(24, code.split("\n").length + 1)}
        value={code}
      />
      <div class="gsa-toolbar">
        {store.isLive && document.querySelector(".jp-NotebookPanel") && (
          <button
            type="button"
            class="gsa-primary"
            data-commandlinker-command="apputils:run-all-enabled"
            data-commandlinker-args={JSON.stringify(insertCommand)}
            onClick={(event) => {
              // Jupyter handles the click when it bubbles to the page, and may open a dialog.
              event.currentTarget.closest("dialog")?.close();
              setTimeout(() => {
                store.dialog.value = null;
              });
            }}
          >
            Insert as a cell
          </button>
        )}
        <button type="button" onClick={copyCode}>
          {copied ? "Copied" : "Copy"}
        </button>
      </div>
    </div>
  );
}
