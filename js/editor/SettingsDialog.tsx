import { useState } from "preact/hooks";
import type { SettingsChanges } from "../protocol";
import { Dialog } from "../shell/Dialog";
import { useStore } from "../store";
import { CostPreview } from "./cost";
import { InputField, SelectField } from "./fields";

export function SettingsDialog() {
  const store = useStore();
  const settings = store.settings.value;
  const [changes, setChanges] = useState<SettingsChanges>({});
  const [seed, setSeed] = useState(String(settings.seed));
  const { sampling, failed, output } = { ...settings, ...changes };
  const addChanges = (newChanges: SettingsChanges) => setChanges({ ...changes, ...newChanges });
  const outputs = new Set([...store.status.value.outputs, settings.output ?? ""]);
  outputs.delete("");
  return (
    <Dialog
      title="Settings"
      submit={["Apply", () => store.sendRequest("set_settings", changes)]}
      footer={<CostPreview edit="set_settings" args={changes} />}
    >
      <SelectField
        label="Explain"
        value={output ?? ""}
        choices={[
          ["", "The model's outputs"],
          ...[...outputs].map((x): [string, string] => [x, x]),
        ]}
        onChange={(value) => addChanges({ output: value || null })}
      />
      <SelectField
        label="Sampling"
        value={sampling}
        choices={[
          ["auto", "Automatic: test the inputs, and pick"],
          ["independent", "Each input on its own"],
          ["data", "Like the data, with its correlations"],
        ]}
        onChange={(value) => addChanges({ sampling: value })}
      />
      <SelectField
        label="When a run fails"
        value={failed}
        choices={[
          ["raise", "Stop, and show the error"],
          ["drop", "Leave it out"],
        ]}
        onChange={(value) => addChanges({ failed: value })}
      />
      <InputField
        label="Random seed"
        kind="count"
        value={seed}
        onChange={(value) => {
          setSeed(value);
          addChanges({ seed: Number(value) });
        }}
      />
    </Dialog>
  );
}
