import { useState } from "preact/hooks";
import { Dialog } from "../shell/Dialog";
import { useStore } from "../store";

export function RenameDialog({ name }: { name: string }) {
  const store = useStore();
  const [newName, setNewName] = useState(name);
  return (
    <Dialog
      title="Rename the group"
      submit={["Rename", () => store.sendRequest("rename", { name, new_name: newName })]}
      footer="Needs no new model runs."
    >
      <label class="gsa-field">
        Name
        <input
          required
          value={newName}
          onFocus={(event) => event.currentTarget.select()}
          onInput={(event) => setNewName(event.currentTarget.value)}
        />
      </label>
    </Dialog>
  );
}
