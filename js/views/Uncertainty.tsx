/** The output's distribution, with a threshold and the inputs that drive its exceedance. */
import { bisectCenter } from "d3-array";
import { useEffect, useState } from "preact/hooks";
import { formatCount, formatShare } from "../marks/format";
import { useStore } from "../store";
import { Toolbar } from "./controls";
import { getOutputTitle } from "./indices";
import { isSeries } from "./Outputs";
import { QueryStatus, useCostedQuery } from "./queries";
import {
  createOutputFormatter,
  type Distribution,
  Drivers,
  type Fan,
  FanChart,
  formatChance,
  formatInterval,
  Histogram,
  QUANTILE_LABELS,
  readEstimate,
} from "./UncertaintyCharts";
import type { View } from "./view";
import "./uncertainty.css";

function describeSource({ source, runCount, failedShare }: Distribution): string {
  const runs = `${formatCount(runCount)} model runs`;
  const basis =
    source === "emulator"
      ? `From the emulator of ${runs}; the 95% intervals include its error.`
      : `From ${runs}, with 95% intervals.`;
  return failedShare ? `${basis} The ${formatShare(failedShare)} that fail are left out.` : basis;
}

function Statistics({ data }: { data: Distribution }) {
  const format = createOutputFormatter(data);
  const entries = [
    ["mean", readEstimate(data.mean, 0)] as const,
    ["standard deviation", readEstimate(data.sd, 0)] as const,
    ...[0, 2, 4].map((i) => [QUANTILE_LABELS[i], readEstimate(data.quantiles, i)] as const),
  ];
  return (
    <div class="gsa-output-statistics">
      {entries.map(([name, estimate]) => (
        <div key={name} data-statistic={name}>
          <small>{name}</small>
          <p>
            <b>{format(estimate[0])}</b> <small>{formatInterval(estimate, format)}</small>
          </p>
        </div>
      ))}
    </div>
  );
}

function Uncertainty({ compact }: { compact: boolean }) {
  const store = useStore();
  const [output, title] = [store.outputIndex.value, getOutputTitle(store)];
  // The outputs of a series share a unit, and so one threshold.
  const modeKey = isSeries(store) || !store.outputs.value[1] ? "threshold" : `threshold ${title}`;
  const saved = Number.parseFloat(store.viewModes.value[modeKey]);
  const [dragged, setDragged] = useState<number>();
  /** A threshold between those of the grid, which the kernel adds to it. */
  const [extra, setExtra] = useState<{ threshold?: number }>({});
  const query = useCostedQuery<Distribution>("uncertainty", { output, ...extra });
  const data = query.value;
  const fan = useCostedQuery<Fan>("fan", isSeries(store) && data && !compact ? {} : null).value;
  const isOffGrid = Number.isFinite(saved) && data && !data.thresholds.data.includes(saved);
  useEffect(() => {
    if (isOffGrid && store.isLive) setExtra({ threshold: saved });
  }, [isOffGrid, saved]);
  if (!data) {
    return (
      <QueryStatus
        query={query}
        height={320}
        prompt={["Too few runs are random draws of the inputs.", "Sample the output"]}
      />
    );
  }
  const thresholds = data.thresholds.data;
  const requested = Number.isFinite(saved) ? saved : readEstimate(data.quantiles, 4)[0];
  const index = dragged ?? bisectCenter(thresholds, requested);
  const chance = readEstimate(data.exceedance, index);
  const saveThreshold = (value: number) => {
    setDragged(undefined);
    if (Number.isFinite(value)) store.setMode(modeKey, String(value));
  };
  return (
    <>
      {fan && <FanChart data={fan} threshold={thresholds[index]} />}
      <Toolbar>
        <p class="gsa-exceedance">
          The chance that {title} exceeds{" "}
          <input
            type="number"
            step="any"
            aria-label="Threshold"
            key={`${saved} ${thresholds[index]}`}
            defaultValue={thresholds[index]}
            onChange={(event) => saveThreshold(event.currentTarget.valueAsNumber)}
          />{" "}
          is <b data-exceedance={chance[0]}>{formatChance(chance[0])}</b> (
          {formatInterval(chance, formatChance)}).
        </p>
      </Toolbar>
      <Histogram
        {...{ data, index, title }}
        height={compact ? 150 : 190}
        onDrag={setDragged}
        onCommit={(i) => saveThreshold(thresholds[i])}
      />
      <Statistics data={data} />
      <p class="gsa-note">{describeSource(data)}</p>
      <Drivers {...{ data, index }} maxCount={compact ? 3 : 6} />
    </>
  );
}

export const uncertaintyView: View = {
  id: "uncertainty",
  title: "Uncertainty",
  getHelp: () =>
    "The bars are the output's distribution as all inputs vary; drag the threshold to see the chance of exceeding it and which inputs change that chance, with no model run.",
  isAvailable: (store) =>
    store.primary.value !== undefined && store.metadata.value.hasUncertainInputs,
  getResults: (store) => [store.primary.value],
  Component: Uncertainty,
};
