/** Charts for the trust checks. */
import { extent, max } from "d3-array";
import { scaleLinear } from "d3-scale";
import { line } from "d3-shape";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Dataset, NdArray, NumericArray } from "../dataset";
import { AxisBottom, AxisLeft, getTicks } from "../marks/Axis";
import { Chart, getDotPath } from "../marks/Chart";
import { getAccentColor, getSlotColor } from "../marks/colors";
import { type Density, DensityCells } from "../marks/Density";
import { formatShare } from "../marks/format";
import { createInputScale, type InputScale, type InputValues } from "../marks/inputScale";
import {
  getLegendHeight,
  Legend,
  type LegendEntry,
  renderDot,
  renderSwatch,
} from "../marks/Legend";
import { getJitter } from "../marks/layout";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { getMaxWidth } from "../marks/text";
import { useStore } from "../store";
import { Picker, Toolbar } from "./controls";
import { QueryStatus, useCostedQuery } from "./queries";

const HEIGHT = 210;
const PLOT_BOTTOM = HEIGHT - 38;
const MAX_CHOICES = 500;

interface RowSample {
  /** Number of leading values of each input that are real data. The remainder are sampled. */
  realCount: number;
  inputs: InputValues[];
}

export interface RealismDensities {
  /** The pair of inputs, whose `x` are the bins' edges. */
  inputs: InputValues[];
  /** Of the real rows, and of the sampled rows. */
  densities: Density[];
}

export interface ParityData {
  /** The x and y of each point and, if it has an interval, the bounds of its y. */
  points?: NdArray<NumericArray>[];
  density?: Density;
}

interface RealismChartProps {
  inputs: InputValues[];
  renderGlyph(color: string): ComponentChildren;
  /** Draw the real rows (`sampleIndex` 0) or the sampled rows (1). */
  children(sampleIndex: number, x: InputScale, y: InputScale, color: string): ComponentChildren;
}

function RealismChart({ inputs: [xs, ys], renderGlyph, children }: RealismChartProps) {
  const isDark = useStore().isDark.value;
  const colors = [getAccentColor(isDark), getSlotColor(1, isDark)];
  const legend: LegendEntry[] = [
    [renderGlyph(colors[0]), "real rows"],
    [renderDot(colors[1]), "sampled rows"],
  ];
  return (
    <Chart label={`Real and sampled rows of ${xs.name} and ${ys.name}`} height={HEIGHT}>
      {(width) => {
        const top = getLegendHeight(legend, width);
        const y = createInputScale(ys, [PLOT_BOTTOM, top], 1);
        const left = Math.min(width / 3, getMaxWidth(y.ticks.map(([, text]) => text)) + 26);
        const x = createInputScale(xs, [left, width - 10]);
        return (
          <g data-rows={`${xs.name}, ${ys.name}`}>
            <Legend entries={legend} width={width} />
            <AxisBottom
              scale={x.scale}
              ticks={x.ticks}
              categorical={!xs.ordered}
              span={[top, PLOT_BOTTOM]}
              title={xs.name}
            />
            <AxisLeft scale={y.scale} ticks={y.ticks} span={[left, width - 10]} title={ys.name} />
            {colors.map((color, sampleIndex) => children(sampleIndex, x, y, color))}
          </g>
        );
      }}
    </Chart>
  );
}

/** Densities of the real and the sampled rows for a pair of inputs. */
export function RealismDensity({ inputs, densities }: RealismDensities) {
  const maxShare = max(densities, ({ shares }) => max(shares.data));
  return (
    <RealismChart inputs={inputs} renderGlyph={(color) => renderSwatch(color, 0.5)}>
      {(sampleIndex, x, y, color) => (
        <DensityCells
          density={densities[sampleIndex]}
          x={x.scale}
          y={y.scale}
          circles={sampleIndex > 0}
          {...{ color, maxShare }}
        />
      )}
    </RealismChart>
  );
}

/** Scatter plot of real and sampled rows for a pair of inputs. It needs no model runs. */
export function RealismScatter({ initialPair }: { initialPair?: string[] }) {
  const store = useStore();
  const [selectedPair, setSelectedPair] = useState<string[]>();
  const defaultQuery = useCostedQuery<RowSample>("row_sample", {});
  const loadedNames = defaultQuery.value?.inputs.map(({ name }) => name) ?? [];
  const names = store.isLive ? store.metadata.value.inputs.slice(0, MAX_CHOICES) : [];
  const selected = [...store.selection.value]
    .slice(-MAX_CHOICES)
    .filter((name) => store.isLive && store.metadata.value.inputs.includes(name));
  const choices = [...new Set([...loadedNames, ...selected, ...names])];
  const pair = selectedPair ?? [
    ...new Set([...(initialPair ?? []).filter((x) => choices.includes(x)), ...loadedNames]),
  ];
  const [xName, yName = xName] = pair;
  const isLoaded =
    !defaultQuery.value || (loadedNames.includes(xName) && loadedNames.includes(yName));
  const extraQuery = useCostedQuery<RowSample>(
    "row_sample",
    isLoaded ? null : { names: [xName, yName] },
  );
  const query = isLoaded ? defaultQuery : extraQuery;
  const [xs, ys] = [xName, yName].map((name) => query.value?.inputs.find((x) => x.name === name));
  const realCount = query.value?.realCount ?? 0;
  const options = choices.map((name): [string, string] => [name, name]);
  return (
    <>
      <Toolbar>
        <Picker
          label="Input across"
          value={xName}
          choices={options}
          maxWidth={115}
          onChange={(name) => setSelectedPair([name, yName])}
        />
        <Picker
          label="Input up"
          value={yName}
          choices={options}
          maxWidth={115}
          onChange={(name) => setSelectedPair([xName, name])}
        />
      </Toolbar>
      {!xs || !ys ? (
        <QueryStatus query={query} height={HEIGHT} />
      ) : (
        <RealismChart inputs={[xs, ys]} renderGlyph={renderDot}>
          {(sampleIndex, x, y, color) => (
            <path
              class="gsa-dots"
              d={getDotPath(
                realCount,
                (i) => x.getRowPixel(sampleIndex * realCount + i),
                (i) => y.getRowPixel(sampleIndex * realCount + i),
              )}
              stroke={color}
              stroke-width={3.4}
              stroke-opacity={0.6}
            />
          )}
        </RealismChart>
      )}
    </>
  );
}

/** Scatter plot or density of two series that should be equal, with the identity line. */
export function ParityPlot({
  points,
  density,
  titles,
  binary,
}: ParityData & { titles: string[]; binary?: boolean }) {
  const color = getAccentColor(useStore().isDark.value);
  const values = (points ?? density?.edges ?? []).map(({ data }) => data);
  const [low = 0, high = 1] = extent(values.slice(0, 2).flatMap((series) => [...series]));
  const padding = (high - low || 1) * (binary ? 0.12 : 0.03);
  const domain = [low - padding, high + padding];
  return (
    <Chart label={`${titles[1]} against ${titles[0]}`} height={HEIGHT}>
      {(width) => {
        const y = scaleLinear(domain, [PLOT_BOTTOM, 6]).clamp(true);
        const left = getMaxWidth(getTicks(y, 48).map(([, text]) => text)) + 26;
        const x = scaleLinear(domain, [left, width - 12]);
        const getX = (i: number) => x(values[0][i] + (binary ? 0.2 * getJitter(i) : 0));
        return (
          <>
            <AxisBottom scale={x} span={[6, PLOT_BOTTOM]} title={titles[0]} />
            <AxisLeft scale={y} span={[left, width - 12]} title={titles[1]} />
            <path class="gsa-guide" d={`M${left},${PLOT_BOTTOM}L${width - 12},6`} />
            {values[2] && (
              <path
                data-intervals={values[2].length}
                d={Array.from(
                  values[2],
                  (bound, i) => `M${getX(i)},${y(bound)}V${y(values[3][i])}`,
                ).join("")}
                stroke={color}
                stroke-opacity={0.4}
              />
            )}
            {density ? (
              <DensityCells {...{ density, x, y, color }} />
            ) : (
              <path
                class="gsa-dots"
                d={getDotPath(values[0].length, getX, (i) => y(values[1][i]))}
                stroke={color}
                stroke-width={4}
                stroke-opacity={0.55}
              />
            )}
          </>
        );
      }}
    </Chart>
  );
}

/** Dot plot of each input's importance per seed or method. The first dot is filled. */
export function StabilityPlot({ data, dim }: { data: Dataset; dim: "seed" | "method" }) {
  const store = useStore();
  const names = data.getStrings("input").slice(0, 8);
  const labels = data
    .getStrings(dim)
    .map((key) => (dim === "seed" ? `seed ${key}` : store.getMethod(key).title));
  const legend: LegendEntry[] = [
    [<circle key="first" r={4} />, labels[0]],
    [
      <circle key="rest" class="gsa-hollow" r={3.5} />,
      labels.length === 2 ? labels[1] : `other ${dim}s`,
    ],
  ];
  const rowHeight = Math.min(28, 152 / names.length);
  return (
    <Chart
      label={`Each input's importance by each ${dim}`}
      height={(width) => getLegendHeight(legend, width) + names.length * rowHeight + 38}
    >
      {(width) => {
        const [left, top] = [getLabelWidth(names, width), getLegendHeight(legend, width)];
        const x = scaleLinear(
          [0, Math.max(1, max(data.getNumbers("importance")) ?? 1)],
          [left + 4, width - 18],
        ).clamp(true);
        return (
          <>
            <Legend entries={legend} width={width} />
            <AxisBottom
              scale={x}
              span={[top, top + names.length * rowHeight]}
              title="importance, against the leader's"
              format={formatShare}
            />
            {names.map((name, input) => {
              const values = [...data.getNumbers("importance", { input })];
              const [low = 0, high = 0] = extent(values);
              const color = store.getColor(name);
              const getTooltip = () =>
                values.map((value, k): [string, string] => [labels[k], formatShare(value)]);
              return (
                <InputRow
                  key={name}
                  {...{ name, left, width, getTooltip }}
                  y={top + (input + 0.5) * rowHeight}
                  height={rowHeight}
                >
                  <g class="gsa-dimmable" stroke={color} stroke-width={1.5}>
                    <path d={`M${x(low)},0H${x(high)}`} />
                    {values.map(
                      (value, k) =>
                        !Number.isNaN(value) && (
                          <circle
                            key={labels[k]}
                            cx={x(value)}
                            r={k ? 3.5 : 4}
                            fill={k ? "none" : color}
                          />
                        ),
                    )}
                  </g>
                </InputRow>
              );
            })}
          </>
        );
      }}
    </Chart>
  );
}

/** Output change against the number of resampled inputs, in ranked and in random order. */
export function ResamplingCurves({ data }: { data: Dataset }) {
  const isDark = useStore().isDark.value;
  const counts = [...data.getNumbers("resampled")];
  const series = [
    {
      values: [...data.getNumbers("top")],
      color: getAccentColor(isDark),
      label: "top-ranked first",
    },
    {
      values: [...data.getNumbers("random")],
      color: getSlotColor(undefined, isDark),
      label: "in random order",
    },
  ];
  const legend = series.map(({ color, label }): LegendEntry => [renderDot(color), label]);
  return (
    <Chart label="The output's movement as inputs are resampled" height={HEIGHT}>
      {(width) => {
        const top = getLegendHeight(legend, width) + 4;
        const x = scaleLinear([0, max(counts) || 1], [58, width - 12]);
        const y = scaleLinear(
          [0, max(series.flatMap(({ values }) => values)) || 1],
          [PLOT_BOTTOM, top],
        );
        return (
          <>
            <Legend entries={legend} width={width} />
            <AxisBottom
              scale={x}
              span={[top, PLOT_BOTTOM]}
              title="inputs resampled"
              ticks={getTicks(x, 70).filter(([count]) => Number.isInteger(count))}
            />
            <AxisLeft
              scale={y}
              span={[58, width - 12]}
              title="the output moves"
              format={formatShare}
            />
            {series.map(({ values, color, label }) => (
              <g key={label} stroke={color}>
                <path
                  class="gsa-line"
                  d={line<number>((_, k) => x(counts[k]), y).defined(Number.isFinite)(values) ?? ""}
                  stroke-width={2}
                />
                <path
                  class="gsa-dots"
                  d={getDotPath(
                    values.length,
                    (k) => x(counts[k]),
                    (k) => y(values[k]),
                  )}
                  stroke-width={5}
                />
              </g>
            ))}
          </>
        );
      }}
    </Chart>
  );
}
