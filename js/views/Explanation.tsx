/** Waterfall chart of one row's SHAP values, from the mean output to the row's prediction. */
import { extent, sum } from "d3-array";
import { scaleLinear } from "d3-scale";
import { useState } from "preact/hooks";
import type { Dataset } from "../dataset";
import { describeCost } from "../editor/cost";
import { AxisBottom } from "../marks/Axis";
import { Chart } from "../marks/Chart";
import { createDivergingScale } from "../marks/colors";
import { formatValue } from "../marks/format";
import { Interval } from "../marks/Interval";
import { getLinkedProps } from "../marks/linked";
import { fitName, fitText, getMaxWidth, measureText } from "../marks/text";
import type { Result } from "../protocol";
import { getRankOrder } from "../ranking";
import { type TooltipData, useStore } from "../store";
import { Picker, Toolbar } from "./controls";
import { formatEstimate, getOutputTitle, readIndex } from "./indices";
import { useCostedQuery } from "./queries";

const ROW_HEIGHT = 22;
const PLOT_TOP = 26;
const MAX_STEPS = 8;

interface Props {
  result: Result;
  /** The beeswarm's values, and the index of the row in them. */
  swarm: Dataset;
  row: number;
  /** Position of the row in the data. */
  position: number;
  title: string;
  formatOutput(value: number): string;
  /** Move by `offset` among the rows sorted by output. */
  onStep(offset: number): void;
  onClose(): void;
}

export function Explanation(props: Props) {
  const { result, swarm, row, position, title, formatOutput, onStep, onClose } = props;
  const store = useStore();
  const indexers = { ...store.indexers.value, row };
  const [sampling, setSampling] = useState("independent");
  const query = useCostedQuery<{ row: number; sampling: string; data: Dataset }>(
    "explain",
    store.isLive ? { row: position, sampling } : null,
  );
  // Use the beeswarm's SHAP values until the refined explanation has loaded.
  const refined =
    query.value?.row === position && query.value.sampling === sampling
      ? query.value.data
      : undefined;
  const data = refined ?? swarm;
  const contributions = readIndex(data, refined ? "shap" : "shap_values", indexers);
  const [base] = (refined ?? result.data).getNumbers("base_value", indexers);
  const [prediction] = data.getNumbers("prediction", indexers);
  const order = [...getRankOrder(contributions.value)];
  const remaining = order.length > MAX_STEPS + 1 ? order.splice(MAX_STEPS) : [];
  let runningTotal = base;
  const steps = [
    ...order.map((i) => {
      const name = data.getStrings("input")[i];
      const suffix = refined
        ? ` = ${fitText(refined.getStrings("value")[i].replace(/ 00:00:00$/, ""), 130)}`
        : "";
      return { i, name, suffix, contribution: contributions.value[i] || 0 };
    }),
    ...(remaining.length
      ? [
          {
            i: -1,
            name: `${remaining.length} others`,
            suffix: "",
            contribution: sum(remaining, (i) => contributions.value[i]),
          },
        ]
      : []),
  ].map((step) => {
    runningTotal += step.contribution;
    return { ...step, from: runningTotal - step.contribution, to: runningTotal };
  });
  const colorScale = createDivergingScale(store.isDark.value);
  const getTooltip = (i: number): TooltipData["rows"] => [
    ["push (SHAP)", formatEstimate(contributions, i)],
    ...(refined
      ? [
          ["by a local line (LIME)", formatEstimate(readIndex(refined, "lime", indexers), i)] as [
            string,
            string,
          ],
        ]
      : []),
  ];
  const bottom = PLOT_TOP + steps.length * ROW_HEIGHT;
  return (
    <div class="gsa-explanation" data-row={position} data-refined={Boolean(refined)}>
      <Toolbar>
        <strong>
          {title}: {getOutputTitle(store)} is {formatOutput(prediction)}
        </strong>
        {refined && Number.isFinite(refined.getNumbers("fidelity", indexers)[0]) && (
          <span class="gsa-tag">
            local line (LIME): R² {refined.getNumbers("fidelity", indexers)[0].toFixed(2)}
          </span>
        )}
        {store.isLive && result.data.attrs.sampling === "data" && (
          <Picker
            label="Neighbours"
            value={sampling}
            choices={[
              ["independent", "Against any rows"],
              ["data", "Against rows like the data"],
            ]}
            onChange={setSampling}
          />
        )}
        {query.cost && (
          <button type="button" onClick={query.confirmRuns}>
            Sharpen: {describeCost(store, query.cost)}
          </button>
        )}
        {query.cancelRuns && (
          <button type="button" onClick={query.cancelRuns}>
            Stop these runs
          </button>
        )}
        <span class="gsa-pager">
          <button type="button" aria-label="Row with a lower output" onClick={() => onStep(-1)}>
            ‹
          </button>
          <button type="button" aria-label="Row with a higher output" onClick={() => onStep(1)}>
            ›
          </button>
          <button type="button" onClick={onClose}>
            Close
          </button>
        </span>
      </Toolbar>
      <Chart label={`${title}: what pushes it from the average output`} height={bottom + 38}>
        {(width) => {
          const left = Math.min(
            width * 0.42,
            getMaxWidth(steps.map(({ name, suffix }) => name + suffix)) + 18,
          );
          const domain = extent([base, prediction, ...steps.map(({ to }) => to)]) as number[];
          const x = scaleLinear(domain, [left + 24, width - 84]);
          return (
            <>
              <AxisBottom scale={x} span={[PLOT_TOP, bottom]} title={getOutputTitle(store)} />
              {steps.map(({ i, name, suffix, contribution, from, to }, rank) => (
                <g
                  key={i}
                  transform={`translate(0,${PLOT_TOP + (rank + 0.5) * ROW_HEIGHT})`}
                  {...(i >= 0 && getLinkedProps(store, name, () => getTooltip(i)))}
                >
                  <rect
                    class="gsa-highlight"
                    y={-ROW_HEIGHT / 2}
                    width={width}
                    height={ROW_HEIGHT}
                    rx={4}
                  />
                  <text x={left - 10} dy="0.32em" text-anchor="end">
                    {fitName(store, name, left - 14 - measureText(suffix)) + suffix}
                  </text>
                  <rect
                    x={x(Math.min(from, to))}
                    y={-7}
                    width={Math.max(1, Math.abs(x(to) - x(from)))}
                    height={14}
                    rx={2}
                    fill={colorScale(contribution > 0 ? 1 : 0)}
                  />
                  {refined && i >= 0 && (
                    <Interval
                      low={x(from + contributions.low[i])}
                      high={x(from + contributions.high[i])}
                      y={0}
                    />
                  )}
                  <text x={width - 6} dy="0.32em" text-anchor="end">
                    {contribution > 0 && "+"}
                    {formatValue(contribution)}
                  </text>
                </g>
              ))}
              <line class="gsa-guide" x1={x(base)} x2={x(base)} y1={PLOT_TOP - 3} y2={bottom} />
              <text class="gsa-muted" x={x(base)} y={18} text-anchor="middle">
                average {formatOutput(base)}
              </text>
            </>
          );
        }}
      </Chart>
      {query.error && <p class="gsa-note">{query.error}</p>}
    </div>
  );
}
