import { useState } from "preact/hooks";
import { formatPlural } from "../marks/format";
import { DialogButton } from "../shell/Dialog";
import { type Store, useStore } from "../store";
import { AutoGroupDialog } from "./AutoGroupDialog";
import { canSplit, editSelected, groupSelected, splitSelected } from "./commands";
import { InputList } from "./InputList";
import { MethodsDialog } from "./MethodsDialog";
import { SampleSize } from "./SampleSize";
import { SettingsDialog } from "./SettingsDialog";
import "./editor.css";

function HistoryButton({ action, label }: { action: "undo" | "redo"; label: string }) {
  const store = useStore();
  const description = store.settings.value[`${action}Label`];
  return (
    <button
      type="button"
      class="gsa-icon"
      aria-label={label}
      title={description ? `${label}: ${description}` : label}
      disabled={!description || !store.host.isConnected.value}
      onClick={() => store.runAction(action)}
    >
      <svg viewBox="0 0 16 16" aria-hidden="true" data-flip={action === "redo"}>
        <path d="M6 3 2.5 6.5 6 10M2.5 6.5H10a3.25 3.25 0 0 1 0 6.5H8" />
      </svg>
    </button>
  );
}

function GroupButtons() {
  const store = useStore();
  const selection = store.selection.value;
  const [firstSelected] = selection;
  const commands: [label: string, title: string, enabled: boolean, run: (store: Store) => void][] =
    [
      [
        "Group",
        "Treat the selected inputs as one (G). Ctrl-click selects several.",
        selection.size > 1,
        groupSelected,
      ],
      ["Split", "Let the selected inputs stand alone again (S)", canSplit(store), splitSelected],
      [
        store.groups.value.has(firstSelected) ? "Rename…" : "Range…",
        "Rename the selected group, or change the selected input's range (F2)",
        selection.size === 1,
        () => editSelected(store, firstSelected),
      ],
    ];
  return (
    <div class="gsa-buttons">
      {commands.map(([label, title, enabled, runCommand]) => (
        <button
          key={title}
          type="button"
          title={title}
          disabled={!enabled}
          onClick={() => runCommand(store)}
        >
          {label}
        </button>
      ))}
      <DialogButton label="Group by…" Form={AutoGroupDialog} />
    </div>
  );
}

export function Sidebar() {
  const store = useStore();
  const [search, setSearch] = useState("");
  /** The selection at the time that the list was restricted to it. */
  const [onlyNames, setOnlyNames] = useState<ReadonlySet<string>>();
  const inputCount = store.metadata.value.inputs.length;
  // Reserve rows for groups. The count is the same in every view, so the buttons do not move.
  const rowCount = Math.min(14, Math.max(6, inputCount + 3));
  const isConnected = store.host.isConnected.value;
  const selectedCount = store.selection.value.size;
  return (
    <div class="gsa-sidebar" data-live={store.isLive} style={{ "--gsa-rows": rowCount }}>
      <div class="gsa-inputs">
        <div class="gsa-search">
          <input
            type="search"
            aria-label="Search the inputs"
            placeholder={
              inputCount < 1000
                ? `Search ${formatPlural(inputCount, "input")}`
                : "Search the inputs"
            }
            value={search}
            onInput={(event) => setSearch(event.currentTarget.value)}
          />
          {store.isLive && <HistoryButton action="undo" label="Undo" />}
          {store.isLive && <HistoryButton action="redo" label="Redo" />}
        </div>
        <InputList search={search} onlyNames={onlyNames} />
        <p class="gsa-note gsa-hint">
          {selectedCount > 0 ? (
            <>
              {selectedCount.toLocaleString("en")} selected{" "}
              <button type="button" class="gsa-link" onClick={() => store.setSelection([])}>
                Clear
              </button>
            </>
          ) : (
            store.isLive && !onlyNames && "Drag one onto another to group."
          )}{" "}
          {(onlyNames || (selectedCount > 0 && inputCount > rowCount)) && (
            <button
              type="button"
              class="gsa-link"
              onClick={() => setOnlyNames(onlyNames ? undefined : store.selection.value)}
            >
              {onlyNames ? "List all" : "List only these"}
            </button>
          )}
        </p>
      </div>
      {store.isLive && (
        <div class="gsa-controls" inert={!isConnected} data-stale={!isConnected}>
          <GroupButtons />
          <SampleSize />
          <div class="gsa-buttons">
            <DialogButton label="Methods…" Form={MethodsDialog} />
            <DialogButton label="Settings…" Form={SettingsDialog} />
          </div>
        </div>
      )}
    </div>
  );
}
