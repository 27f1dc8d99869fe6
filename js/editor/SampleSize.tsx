import { useEffect, useState } from "preact/hooks";
import type { RequestArgs } from "../host";
import { formatDuration, formatPlural } from "../marks/format";
import { Dialog, DialogButton } from "../shell/Dialog";
import { useStore } from "../store";
import { BudgetField } from "./Budget";
import { describeCost, usePreview } from "./cost";
import { InputField } from "./fields";

/** Base-2 logarithm of the slider's maximum. Larger sizes can be typed. */
const MAX_LOG2_SIZE = 16;
/** Limit on previewed selections: brushing selects thousands of inputs many times per second. */
const MAX_PREVIEW_SELECTION = 50;

function ConvergenceDialog() {
  const store = useStore();
  const defaultBudget = Number(
    (Math.max(store.status.value.evaluationCount, 100) * 20).toPrecision(1),
  );
  const [budget, setBudget] = useState(String(defaultBudget));
  const runsPerSecond = store.status.value.runsPerSecond;
  const runCount = Number(budget);
  return (
    <Dialog
      title="Run until the ranking is settled"
      submit={[
        "Run",
        () =>
          store.sendRequest("run_until_converged", {
            budget: runCount,
            output: store.outputIndex.value,
          }),
      ]}
      footer={
        runCount > 0 &&
        `Needs ${describeCost(store, { runCount, seconds: runsPerSecond && runCount / runsPerSecond, isExact: false })}.`
      }
    >
      <p class="gsa-note">
        Doubles the sample size until every input has a verdict, and those that matter are either
        clearly in order or as good as tied.
      </p>
      <InputField label="Most model runs" kind="count" value={budget} onChange={setBudget} />
    </Dialog>
  );
}

/** Shows the cost of the current edit or, when idle, of the most likely next edit. */
function CostSummary({ size }: { size: number }) {
  const store = useStore();
  const { n, undoLabel } = store.settings.value;
  const { phase, cost, completedRunCount, elapsedSeconds } = store.status.value;
  const selection = store.selection.value;
  const isIdle = phase === "done";
  let nextEdit: [subject: string, edit: string, args: RequestArgs] | undefined;
  if (size !== n) nextEdit = ["This size", "set_settings", { n: size }];
  else if (isIdle && selection.size > 1 && selection.size <= MAX_PREVIEW_SELECTION)
    nextEdit = ["Grouping these", "group", { names: [...selection] }];
  else if (isIdle) nextEdit = ["Doubling it", "set_settings", { n: 2 * n }];
  const { value, loading } = usePreview(nextEdit?.[1] ?? "", nextEdit?.[2] ?? null, false);
  // While the slider moves, keep the cost of its previous value as an approximation. In phase
  // "missing", `FileTransfer` shows the design size per method instead.
  const currentCost = phase === "missing" ? null : cost;
  const displayedCost = !nextEdit ? currentCost : loading && size === n ? undefined : value;
  return (
    <div class="gsa-note gsa-cost">
      {displayedCost && (
        <p>
          {nextEdit?.[0] ?? (undoLabel ? "This change" : "This run")}:{" "}
          {describeCost(store, displayedCost)}.
        </p>
      )}
      {isIdle && undoLabel && (
        <p>
          Last change:{" "}
          {store.metadata.value.source === "model" && `${formatPlural(completedRunCount, "run")}, `}
          {formatDuration(elapsedSeconds)}.
        </p>
      )}
    </div>
  );
}

export function SampleSize() {
  const store = useStore();
  const { n, minSampleSize, methods } = store.settings.value;
  const [draft, setDraft] = useState<number | null>(null);
  useEffect(() => setDraft(null), [n]);
  const commitSize = async (size: number) => {
    await store.editSettings({ n: size });
    setDraft(null);
  };
  const displayedSize = draft ?? n;
  const readSliderSize = (slider: HTMLInputElement) =>
    Math.max(minSampleSize, 2 ** slider.valueAsNumber);
  return (
    <div class="gsa-size">
      <label title={`Here n counts ${store.getMethod(methods[0]).sampleUnit}.`}>
        Sample size
        <input
          type="number"
          min={minSampleSize}
          value={displayedSize}
          onInput={(event) => {
            if (event.currentTarget.value) setDraft(event.currentTarget.valueAsNumber);
          }}
          onChange={(event) => commitSize(Number(event.currentTarget.value))}
        />
      </label>
      <input
        type="range"
        aria-label="Sample size, by doubling"
        aria-valuetext={String(displayedSize)}
        min={Math.floor(Math.log2(minSampleSize))}
        max={Math.max(MAX_LOG2_SIZE, Math.ceil(Math.log2(n)))}
        value={Math.round(Math.log2(Math.max(displayedSize, 1)))}
        onInput={(event) => setDraft(readSliderSize(event.currentTarget))}
        onChange={(event) => commitSize(readSliderSize(event.currentTarget))}
      />
      <CostSummary size={displayedSize} />
      <BudgetField />
      {store.metadata.value.source !== "files" && (
        <DialogButton label="Run until settled…" Form={ConvergenceDialog} />
      )}
    </div>
  );
}
