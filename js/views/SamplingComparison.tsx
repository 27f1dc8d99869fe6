/** Comparison of Shapley effects under independent and dependent sampling. */
import { max, min } from "d3-array";
import { scaleLinear } from "d3-scale";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { Dataset } from "../dataset";
import { AxisBottom } from "../marks/Axis";
import { Chart } from "../marks/Chart";
import { getLegendHeight, Legend, type LegendEntry } from "../marks/Legend";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { rankNames } from "../ranking";
import { useStore } from "../store";
import { Placeholder, Toolbar, usePage } from "./controls";
import { formatEstimate, getFormatter, getIndexTitle, readIndex } from "./indices";
import { QueryStatus, useCostedQuery } from "./queries";

/** A total index, or what the model reads, is 0 for a proxy under both samplings. This is not. */
const METHOD = "shapley";
const ROW_HEIGHT = 28;
const SAMPLING_LABELS = ["independent rows", "rows like the data"];
const LEGEND_ENTRIES: LegendEntry[] = [
  [<circle key="alone" class="gsa-hollow" r={4} />, SAMPLING_LABELS[0]],
  [<circle key="data" r={4.5} />, SAMPLING_LABELS[1]],
];

function DumbbellChart({ datasets, pageSize }: { datasets: Dataset[]; pageSize: number }) {
  const store = useStore();
  const indexers = store.indexers.value;
  const { indices, ranking } = useMemo(() => {
    const indices = datasets.map((data) => readIndex(data, METHOD, indexers));
    const commonNames = datasets[0]
      .getStrings("input")
      .filter((name) => datasets[1].indexOf("input", name) >= 0);
    const magnitudes = commonNames.map(
      (name) =>
        max(datasets, (data, s) => Math.abs(indices[s].value[data.indexOf("input", name)])) ?? NaN,
    );
    return { indices, ranking: rankNames(commonNames, magnitudes) };
  }, [...datasets, indexers]);
  const [names, , pager] = usePage(ranking, pageSize);
  const format = getFormatter(datasets[0], METHOD);
  const rows = names.map((name) => datasets.map((data) => data.indexOf("input", name)));
  const bounds = rows.flatMap((row) =>
    row.flatMap((i, s) => [indices[s].low[i], indices[s].high[i]]),
  );
  const title = getIndexTitle(datasets[0], METHOD);
  return (
    <>
      <Chart
        label="Importance with independent rows and with rows like the data"
        height={(width) => getLegendHeight(LEGEND_ENTRIES, width) + names.length * ROW_HEIGHT + 38}
      >
        {(width) => {
          const [left, top] = [getLabelWidth(names, width), getLegendHeight(LEGEND_ENTRIES, width)];
          const x = scaleLinear(
            [Math.min(0, min(bounds) ?? 0), max(bounds) || 1],
            [left + 6, width - 110],
          );
          return (
            <>
              <Legend entries={LEGEND_ENTRIES} width={width} />
              <AxisBottom
                scale={x}
                span={[top, top + names.length * ROW_HEIGHT]}
                {...{ title, format }}
              />
              {names.map((name, rank) => {
                const [independent, dependent] = rows[rank].map((i, s) => indices[s].value[i]);
                const color = store.getColor(name);
                const getTooltip = () =>
                  rows[rank].map((i, s): [string, string] => [
                    SAMPLING_LABELS[s],
                    formatEstimate(indices[s], i, format),
                  ]);
                return (
                  <InputRow
                    key={name}
                    {...{ name, left, width, getTooltip }}
                    y={top + (rank + 0.5) * ROW_HEIGHT}
                    height={ROW_HEIGHT}
                  >
                    {Number.isFinite(independent + dependent) && (
                      <g class="gsa-dimmable" stroke={color}>
                        <path d={`M${x(independent)},0H${x(dependent)}`} stroke-width={2} />
                        {rows[rank].map((i, s) => (
                          <path
                            key={SAMPLING_LABELS[s]}
                            class="gsa-line"
                            d={`M${x(indices[s].low[i] || 0)},0H${x(indices[s].high[i] || 0)}`}
                            stroke-width={9}
                            stroke-opacity={0.25}
                          />
                        ))}
                        <circle
                          cx={x(independent)}
                          r={4.5}
                          fill="var(--gsa-surface)"
                          stroke-width={2}
                        />
                        <circle cx={x(dependent)} r={4.5} fill={color} />
                      </g>
                    )}
                    <text x={width - 6} dy="0.32em" text-anchor="end">
                      <tspan class="gsa-muted">{format(independent)} → </tspan>
                      {format(dependent)}
                    </text>
                  </InputRow>
                );
              })}
            </>
          );
        }}
      </Chart>
      <Toolbar>{pager}</Toolbar>
    </>
  );
}

export function SamplingComparison({
  compact,
  modeSwitch,
}: {
  compact: boolean;
  modeSwitch: ComponentChildren;
}) {
  const store = useStore();
  const query = useCostedQuery<{ current: Dataset; data: Dataset }>("alternate_sampling", {
    method: METHOD,
  });
  const { current, data: other } = query.value ?? {};
  const isDependent = current?.attrs.sampling === "data";
  const isSameSampling = other && other.attrs.sampling === current?.attrs.sampling;
  return (
    <>
      <Toolbar>
        {modeSwitch}
        {other && !isSameSampling && (
          <button
            type="button"
            class="gsa-link"
            onClick={() => store.editSettings({ sampling: other.attrs.sampling as string })}
          >
            Switch to {SAMPLING_LABELS[Number(!isDependent)]}
          </button>
        )}
      </Toolbar>
      {isSameSampling ? (
        <Placeholder height={200}>
          <p>The inputs are independent in the data, so both samplings draw the same rows.</p>
        </Placeholder>
      ) : current && other ? (
        <DumbbellChart
          datasets={isDependent ? [other, current] : [current, other]}
          pageSize={compact ? 6 : store.pageSize.value}
        />
      ) : (
        <QueryStatus
          query={query}
          height={200}
          prompt={[
            `See each input's share of the variance with ${SAMPLING_LABELS.join(" and with ")}.`,
            "Run it",
          ]}
        />
      )}
    </>
  );
}
