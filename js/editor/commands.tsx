/** Commands on the selection, shared by the sidebar's buttons and keyboard shortcuts. */
import type { Store } from "../store";
import { InputDialog } from "./InputDialog";
import { RenameDialog } from "./RenameDialog";

export function groupSelected(store: Store): void {
  const names = [...store.selection.value];
  if (names.length > 1) store.runAction("group", { names });
}

/** Return whether the selection contains a group or a group member. */
export function canSplit(store: Store): boolean {
  const selection = store.selection.value;
  const inputs = store.metadata.value.inputs;
  return store.settings.value.groups.some(
    ({ name, members }) => selection.has(name) || members.some((j) => selection.has(inputs[j])),
  );
}

export function splitSelected(store: Store): void {
  if (canSplit(store)) store.runAction("move", { names: [...store.selection.value], target: null });
}

/** Open the rename dialog if `name` is a group, otherwise the input distribution dialog. */
export function editSelected(store: Store, name: string): void {
  store.dialog.value = store.groups.value.has(name) ? (
    <RenameDialog name={name} />
  ) : (
    <InputDialog name={name} />
  );
}
