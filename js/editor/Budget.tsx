/** The budget of model runs: its field, and the notices that ask before more runs are made. */
import { useState } from "preact/hooks";
import { formatCount, formatPlural } from "../marks/format";
import type { Cost } from "../protocol";
import { useStore } from "../store";
import { describeCost } from "./cost";

const DEFAULT_BUDGET = 200;

export function BudgetField() {
  const store = useStore();
  const { budget } = store.settings.value;
  const [editCount, setEditCount] = useState(0);
  if (budget === null) return null;
  const commitBudget = async ({ value, valueAsNumber }: HTMLInputElement) => {
    await store.editSettings({ budget: value ? valueAsNumber : null });
    setEditCount(editCount + 1); // Restores the field after a rejected value.
  };
  return (
    <>
      <label title="The most model runs that this explorer may make. Clear it for no limit.">
        Budget
        <input
          key={`${budget} ${editCount}`}
          type="number"
          min={1}
          defaultValue={budget}
          onChange={(event) => commitBudget(event.currentTarget)}
        />
      </label>
      <p class="gsa-note" data-used-runs={store.status.value.usedRunCount}>
        {formatCount(store.status.value.usedRunCount)} of {formatPlural(budget, "run")} used.
      </p>
    </>
  );
}

export function BudgetNotice({ cost }: { cost: Cost }) {
  const store = useStore();
  const { budget, n, undoLabel } = store.settings.value;
  const { usedRunCount } = store.status.value;
  const required = usedRunCount + cost.runCount;
  return (
    <div class="gsa-notice gsa-toolbar" role="status">
      <p>
        This needs {describeCost(store, cost)}, and the budget leaves{" "}
        {formatCount(Math.max(0, (budget ?? 0) - usedRunCount))}.
      </p>
      <button
        type="button"
        class="gsa-primary"
        onClick={() => store.editSettings({ budget: required, n })}
      >
        Raise it to {formatCount(required)}
      </button>
      {undoLabel && (
        <button type="button" onClick={() => store.runAction("undo")}>
          Take it back
        </button>
      )}
    </div>
  );
}

/** Offers the default analysis of a slow model, or a budget in its place. */
export function SlowModelNotice({ cost }: { cost: Cost }) {
  const store = useStore();
  const { usedRunCount } = store.status.value;
  const [budget, setBudget] = useState(String(Math.max(DEFAULT_BUDGET, 2 * usedRunCount)));
  return (
    <div class="gsa-notice gsa-toolbar" role="status">
      <p>
        This is a preview from {formatPlural(store.status.value.evaluationCount, "model run")}. The
        full analysis needs {describeCost(store, cost)}.
      </p>
      <button type="button" onClick={() => store.runAction("resume")}>
        Run it all
      </button>
      <button
        type="button"
        class="gsa-primary"
        onClick={() => store.editSettings({ budget: Number(budget) })}
      >
        Use a budget of
      </button>
      <input
        type="number"
        aria-label="Budget of model runs"
        min={1}
        style={{ width: "7em" }}
        value={budget}
        onInput={(event) => setBudget(event.currentTarget.value)}
      />
    </div>
  );
}
