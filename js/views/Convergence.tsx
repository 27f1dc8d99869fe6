import { scaleLog } from "d3-scale";
import type { Dataset } from "../dataset";
import { AxisBottom } from "../marks/Axis";
import { formatCount } from "../marks/format";
import { getTracedNames, type Trace, Traces } from "../marks/Traces";
import type { Result } from "../protocol";
import { useStore } from "../store";
import { MethodPicker, Placeholder, Toolbar, useIndex } from "./controls";
import { formatEstimate, getFormatter, getIndexNames, getIndexTitle, readIndex } from "./indices";
import { QueryStatus, useCostedQuery } from "./queries";
import type { View } from "./view";

function ConvergenceChart({
  steps,
  index,
  height,
}: {
  steps: Dataset[];
  index: string;
  height: number;
}) {
  const store = useStore();
  const [indexers, format] = [store.indexers.value, getFormatter(steps[0], index)];
  const runCounts = steps.map(({ attrs }) => attrs.model_runs as number);
  // Run counts do not increase for given data, or once discrete inputs have no new rows.
  const countsIncrease = runCounts.every((count, k) => count > (runCounts[k - 1] ?? 0));
  const sizes = countsIncrease ? runCounts : steps.map(({ attrs }) => attrs.n as number);
  const unit = countsIncrease
    ? "model runs"
    : store.getMethod(steps[0].attrs.method as string).sampleUnit;
  const indices = steps.map((data) => readIndex(data, index, indexers));
  const traces = getTracedNames(store.ranking.value, store.selection.value).flatMap(
    (name): Trace[] => {
      const i = steps[0].indexOf("input", name);
      const points = indices.map(({ value, low, high }) => ({
        value: value[i],
        low: low[i],
        high: high[i],
      }));
      const getTooltip = () =>
        indices.map((estimate, k): [string, string] => [
          `${formatCount(sizes[k])} ${unit}`,
          formatEstimate(estimate, i, format),
        ]);
      return i < 0 ? [] : [{ name, points, getTooltip }];
    },
  );
  return (
    <Traces
      label="Each leading input's index as the sample grows"
      title={steps[0].getLabel(index)}
      {...{ format, height, traces }}
      createXAxis={(left, right, span) => {
        const x = scaleLog([sizes[0], sizes[sizes.length - 1]], [left + 10, right]);
        const stride = (right - left) / sizes.length < 50 ? 2 : 1;
        const ticks = sizes.filter((_, k) => (sizes.length - 1 - k) % stride === 0);
        return [
          (k) => x(sizes[k]),
          <AxisBottom
            key="axis"
            scale={x}
            span={span}
            title={unit}
            ticks={ticks.map((size) => [size, formatCount(size)])}
          />,
        ];
      }}
    />
  );
}

function Convergence({ compact }: { compact: boolean }) {
  const store = useStore();
  const result = store.primary.value as Result;
  const { method, data } = result;
  const intervalIndexNames = getIndexNames(result).filter((name) => data.has(`${name}_low`));
  const [index, indexPicker] = useIndex(result, intervalIndexNames);
  const query = useCostedQuery<{ method: string; steps: Dataset[] }>("convergence", { method });
  const steps = query.value?.method === method ? query.value.steps : undefined;
  const height = compact ? 220 : 320;
  return (
    <>
      <Toolbar>
        <MethodPicker />
        {indexPicker}
      </Toolbar>
      {!steps?.[0].has(index) ? (
        <QueryStatus query={query} height={height} />
      ) : steps.length > 1 ? (
        <ConvergenceChart {...{ steps, index, height }} />
      ) : (
        <Placeholder height={height}>
          <p>
            The runs behind this result hold no smaller sample for {store.getMethod(method).title},
            so there is no history of {getIndexTitle(data, index)} to draw.
          </p>
        </Placeholder>
      )}
    </>
  );
}

export const convergenceView: View = {
  id: "convergence",
  title: "Convergence",
  getHelp: () =>
    "Once the lines are level and their 95% bands stand apart, more runs will not change the ranking; this reuses the runs already made.",
  isAvailable: (store) => store.primary.value !== undefined,
  getResults: (store) => [store.primary.value],
  getLinkedViews: () => ["ranking"],
  Component: Convergence,
};
