import { max } from "d3-array";
import { scaleLinear } from "d3-scale";
import { useMemo } from "preact/hooks";
import { Chart } from "../marks/Chart";
import { formatLabel } from "../marks/format";
import { Interval } from "../marks/Interval";
import { getButtonProps, getIndexRows } from "../marks/linked";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { getTracedNames, Traces } from "../marks/Traces";
import { fitName, fitText, getMaxWidth } from "../marks/text";
import type { Result } from "../protocol";
import { rankNames } from "../ranking";
import { type Store, useStore } from "../store";
import { MethodPicker, Picker, Placeholder, Toolbar, useIndex, usePage } from "./controls";
import {
  formatEstimate,
  getFormatter,
  getIndexTitle,
  type IndexEstimate,
  readIndex,
} from "./indices";
import { createOutputAxis } from "./OutputAxis";
import type { View } from "./view";

/** Maximum number of outputs drawn as bar columns. More outputs are drawn as lines. */
const MAX_COLUMNS = 6;
const ROW_HEIGHT = 26;
const PLOT_TOP = 26;

interface Props {
  result: Result;
  index: string;
  /** Input names, ranked by their maximum index over all outputs. */
  ranking: string[];
  getEstimates(name: string): IndexEstimate;
  compact: boolean;
}

export function isSeries(store: Store): boolean {
  return store.outputs.value.length > MAX_COLUMNS;
}

function selectOutput(store: Store, output: number) {
  store.outputLabel.value = store.outputs.value[output];
}

function OutputBars({ result, index, ranking, getEstimates, compact }: Props) {
  const store = useStore();
  const titles = result.outputTitles;
  const [names, , pager] = usePage(ranking, compact ? 6 : store.pageSize.value);
  const format = getFormatter(result.data, index);
  const rows = names.map(getEstimates);
  const bounds = [getEstimates(ranking[0]), ...rows].flatMap(({ low, high }) => [...low, ...high]);
  const domain = [Math.min(0, ...bounds.filter(Number.isFinite)), max(bounds) || 1];
  const bottom = PLOT_TOP + names.length * ROW_HEIGHT + 2;
  return (
    <>
      <Chart label="Each input's index for each output" height={bottom + 20}>
        {(width) => {
          const left = getLabelWidth(names, width);
          const cellWidth = (width - left) / titles.length;
          const valueWidth =
            cellWidth > 96
              ? getMaxWidth(rows.flatMap(({ value }) => Array.from(value, format))) + 6
              : 0;
          const x = scaleLinear(domain, [6, cellWidth - valueWidth - 12]);
          return (
            <>
              {titles.map((title, k) => (
                <g
                  key={title}
                  transform={`translate(${left + k * cellWidth},0)`}
                  {...getButtonProps(
                    () => selectOutput(store, k),
                    k === store.outputIndex.value && !store.isOverall.value,
                  )}
                >
                  <rect
                    class="gsa-highlight"
                    x={1}
                    y={1}
                    width={cellWidth - 4}
                    height={PLOT_TOP - 4}
                    rx={4}
                  />
                  <text x={6} y={16} class="gsa-strong">
                    {fitName(store, title, cellWidth - 12)}
                  </text>
                </g>
              ))}
              {names.map((name, rank) => {
                const { value, low, high } = rows[rank];
                const getTooltip = () =>
                  titles.map((title, k): [string, string] => [
                    title,
                    formatEstimate(rows[rank], k, format),
                  ]);
                return (
                  <InputRow
                    key={name}
                    {...{ name, left, width, getTooltip }}
                    y={PLOT_TOP + (rank + 0.5) * ROW_HEIGHT}
                    height={ROW_HEIGHT}
                  >
                    {titles.map((title, k) => (
                      <g
                        key={title}
                        transform={`translate(${left + k * cellWidth},0)`}
                        data-output-value={value[k]}
                      >
                        <line
                          class="gsa-zero"
                          x1={x(0)}
                          x2={x(0)}
                          y1={-ROW_HEIGHT / 2}
                          y2={ROW_HEIGHT / 2}
                        />
                        <rect
                          class="gsa-dimmable"
                          x={x(Math.min(0, value[k] || 0))}
                          y={-7}
                          width={Math.abs(x(value[k] || 0) - x(0))}
                          height={14}
                          rx={2}
                          fill={store.getColor(name)}
                        />
                        {high !== value && <Interval low={x(low[k])} high={x(high[k])} y={0} />}
                        <text x={x(Math.max(0, high[k] || 0)) + 5} dy="0.32em" class="gsa-muted">
                          {valueWidth > 0 && format(value[k])}
                        </text>
                      </g>
                    ))}
                  </InputRow>
                );
              })}
              <text x={(left + width) / 2} y={bottom + 15} text-anchor="middle" class="gsa-muted">
                {fitText(getIndexTitle(result.data, index), width - left)}
              </text>
            </>
          );
        }}
      </Chart>
      <Toolbar>{pager}</Toolbar>
    </>
  );
}

function OutputLines({ result, index, ranking, getEstimates, compact }: Props) {
  const store = useStore();
  const format = getFormatter(result.data, index);
  const traces = getTracedNames(ranking, store.selection.value).map((name) => {
    const { value, low, high } = getEstimates(name);
    const points = Array.from(value, (pointValue, k) => ({
      value: pointValue,
      low: low[k],
      high: high[k],
    }));
    return {
      name,
      points,
      getTooltip: () => getIndexRows(store, result, result.data.indexOf("input", name)),
    };
  });
  return (
    <Traces
      label="Each leading input's index across the outputs"
      title={result.data.getLabel(index)}
      height={compact ? 220 : 320}
      {...{ format, traces }}
      createXAxis={(left, right, [top, bottom]) =>
        createOutputAxis(store, { left, right, top, bottom }, (k) =>
          traces.map(({ name, points }) => [name, format(points[k].value)]),
        )
      }
    />
  );
}

/** Selects the quantity of interest. Raw outputs are cached, so this needs no model runs. */
function QuantityPicker() {
  const store = useStore();
  const selectedOutput = store.settings.value.output ?? "";
  const names = new Set([...store.status.value.outputs, selectedOutput].filter(Boolean));
  if (!store.isLive) return null;
  return (
    <Picker
      label="Quantity of interest"
      value={selectedOutput}
      choices={[
        ["", "Analyse the model's outputs"],
        ...[...names].map((name): [string, string] => [
          name,
          name === "logit" ? "Analyse the log-odds" : `Analyse ${formatLabel(name)} only`,
        ]),
      ]}
      onChange={(output) => store.editSettings({ output: output || null })}
    />
  );
}

function Outputs({ compact }: { compact: boolean }) {
  const store = useStore();
  const result = store.primary.value as Result;
  const { data } = result;
  const [index, indexPicker] = useIndex(result);
  const outputCount = store.outputs.value.length;
  const getEstimates = (name: string) =>
    readIndex(data, index, { input: data.indexOf("input", name) });
  const ranking = useMemo(() => {
    const [names, values] = [data.getStrings("input"), data.getNumbers(index)];
    const magnitudes = names.map(
      (_, i) => max(values.subarray(i * outputCount, (i + 1) * outputCount), Math.abs) ?? NaN,
    );
    return rankNames(names, magnitudes);
  }, [data, index]);
  const OutputChart = isSeries(store) ? OutputLines : OutputBars;
  return (
    <>
      <Toolbar>
        <MethodPicker />
        {indexPicker}
        <QuantityPicker />
      </Toolbar>
      {outputCount > 1 ? (
        <OutputChart {...{ result, index, ranking, getEstimates, compact }} />
      ) : (
        <Placeholder height={120}>
          <p>
            Only {result.outputTitles[0]} is analysed. Choosing another quantity above costs no
            model run.
          </p>
        </Placeholder>
      )}
    </>
  );
}

export const outputsView: View = {
  id: "outputs",
  title: "Outputs",
  getHelp: (store) =>
    isSeries(store)
      ? "Each line is one input's importance from the first output to the last; click anywhere to show that output in the other views."
      : "Each column ranks the inputs for one output, on the same scale; click its name to show it in the other views.",
  isAvailable: (store) =>
    store.outputs.value.length > 1 ||
    (store.isLive && store.primary.value !== undefined && store.status.value.outputs.length > 1),
  getResults: (store) => [store.primary.value],
  getLinkedViews: () => ["effects"],
  Component: Outputs,
};
