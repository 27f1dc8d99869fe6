import { useState } from "preact/hooks";
import { formatPlural } from "../marks/format";
import { Dialog } from "../shell/Dialog";
import { useStore } from "../store";
import { describeCost, usePreview } from "./cost";
import { InputField, SelectField } from "./fields";

const RULES = {
  clusters: ["Correlation", "Inputs that move together in the data share a group."],
  adjacent: ["Correlation of neighbours", "A group ends where two neighbours are less alike."],
  blocks: ["Blocks", "Inputs share a group with their neighbours, in the order of the list."],
  pattern: [
    "Name pattern",
    "* is any text. bill* makes one group of the names that start with bill. Brackets make a group for each text that they match: (*)_* groups by what comes before the first underscore.",
  ],
  none: ["No groups", "Every input stands alone."],
};
type Rule = keyof typeof RULES;

export function AutoGroupDialog() {
  const store = useStore();
  const { inputs, hasData } = store.metadata.value;
  const rules = (Object.keys(RULES) as Rule[]).slice(hasData ? 0 : 2);
  const [rule, setRule] = useState<Rule>(hasData && inputs.length <= 1000 ? "clusters" : "blocks");
  // Adjacent inputs in a genome are highly correlated, so their default threshold is higher.
  const [thresholds, setThresholds] = useState({ clusters: 0.8, adjacent: 0.98 });
  const [blockSize, setBlockSize] = useState(
    inputs.length > 2000 ? "200" : inputs.length > 50 ? "10" : "2",
  );
  const [pattern, setPattern] = useState("(*)_*");
  const valueByRule = { ...thresholds, blocks: Number(blockSize), pattern };
  const args = { rule, value: rule === "none" ? null : valueByRule[rule] };
  const { value: preview, error, loading } = usePreview("group_by", args);
  return (
    <Dialog
      title="Group by a rule"
      submit={["Apply", () => store.sendRequest("group_by", args)]}
      footer={preview && <span data-stale={loading}>Needs {describeCost(store, preview)}.</span>}
    >
      <SelectField
        label="Rule"
        value={rule}
        choices={rules.map((key) => [key, RULES[key][0]])}
        onChange={(key) => setRule(key as Rule)}
      />
      {(rule === "clusters" || rule === "adjacent") && (
        <label class="gsa-field">
          <span>At least {thresholds[rule].toFixed(2)}</span>
          <input
            type="range"
            aria-label="Correlation"
            min={0.05}
            max={0.99}
            step={0.01}
            value={thresholds[rule]}
            onInput={(event) =>
              setThresholds({ ...thresholds, [rule]: event.currentTarget.valueAsNumber })
            }
          />
        </label>
      )}
      {rule === "blocks" && (
        <InputField
          label="Inputs in a block"
          kind="count"
          value={blockSize}
          onChange={setBlockSize}
        />
      )}
      {rule === "pattern" && <InputField label="Pattern" value={pattern} onChange={setPattern} />}
      <p class="gsa-note">{RULES[rule][1]}</p>
      <p role="status" data-stale={loading}>
        {error ??
          (preview
            ? `This gives ${formatPlural(preview.groupCount, "group")} and ${formatPlural(preview.unitCount - preview.groupCount, "lone input")}.`
            : "Counting…")}
      </p>
      <p class="gsa-toolbar gsa-group-names" data-stale={loading}>
        {preview?.groupNames.map((name) => (
          <span key={name} class="gsa-tag">
            {name}
          </span>
        ))}
        {preview && preview.groupCount > preview.groupNames.length && "…"}
      </p>
    </Dialog>
  );
}
