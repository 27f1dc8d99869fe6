import { Sidebar } from "../editor/Sidebar";
import { FileTransfer } from "../files/FileTransfer";
import { formatCount } from "../marks/format";
import { Tooltip } from "../marks/Tooltip";
import { useStore } from "../store";
import { useFocusFallback } from "./focus";
import { Header } from "./Header";
import { Notices } from "./Notices";
import { Panes } from "./Panes";
import "./shell.css";

function ResultSummary() {
  const store = useStore();
  const primary = store.primary.value;
  if (!primary) return null;
  const [n, targetSize] = [
    primary.data.attrs.n as number,
    store.settings.value.targetSizes[primary.method],
  ];
  const { headline, notes } = store.getSummary(primary);
  const { phase } = store.status.value;
  // While running, the progress bar already indicates that the result is partial.
  const isPartial = n < targetSize && phase !== "running" && phase !== "done";
  return (
    <div class="gsa-result-summary" data-stale={store.isStale(primary)}>
      <p class="gsa-headline">{headline}</p>
      {notes.length > 0 && <p class="gsa-note">{notes.join(" ")}</p>}
      {isPartial && (
        <p class="gsa-note gsa-warning">
          This is from a sample size of {formatCount(n)}, not yet {formatCount(targetSize)}.
        </p>
      )}
    </div>
  );
}

export function App() {
  const store = useStore();
  const ref = useFocusFallback();
  const onKeyDown = (event: KeyboardEvent) => {
    const hasModifier = event.ctrlKey || event.metaKey;
    const editableTarget = (event.target as Element).closest("dialog, input:not([type=range])");
    if (store.isLive && hasModifier && !editableTarget && event.key.toLowerCase() === "z") {
      event.preventDefault();
      store.runAction(event.shiftKey ? "redo" : "undo");
    }
    if (event.key === "Escape" && !store.dialog.value) store.setSelection([]);
    // Stop propagation to the notebook's single-key shortcuts, which delete or convert the cell.
    const isNotebookShortcut = hasModifier || (event.shiftKey && event.key === "Enter");
    if (event.defaultPrevented || !isNotebookShortcut) event.stopPropagation();
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: handles events bubbled from child controls
    <div
      ref={ref}
      class="gsa"
      tabIndex={-1}
      data-theme={store.isDark.value ? "dark" : "light"}
      data-phase={store.pendingEditCount.value ? "editing" : store.status.value.phase}
      data-epoch={store.settings.value.epoch}
      onKeyDown={onKeyDown}
      // The notebook would interpret Shift-click as a cell range selection.
      onMouseDown={(event) => event.shiftKey && event.stopPropagation()}
    >
      <style>{`.gsa-snapshot-${store.metadata.value.id}{display:none}`}</style>
      <Header />
      <ResultSummary />
      <Notices />
      <FileTransfer />
      <div class="gsa-body">
        <Sidebar />
        <Panes />
      </div>
      {store.dialog.value}
      <Tooltip />
    </div>
  );
}
