/** Charts of the output's distribution, from `gsa_widgets/plotting/uncertainty.py`. */
import { bisectCenter, extent, max, maxIndex, range } from "d3-array";
import { format as createFormatter } from "d3-format";
import { scaleLinear } from "d3-scale";
import { area, line } from "d3-shape";
import { useRef } from "preact/hooks";
import type { NdArray, NumericArray } from "../dataset";
import { AxisBottom, AxisLeft, getTicks } from "../marks/Axis";
import { getRectProps } from "../marks/Brush";
import { Chart, getDotPath, getPointer } from "../marks/Chart";
import { getAccentColor, getSlotColor } from "../marks/colors";
import { createRangeFormatter } from "../marks/format";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { fitText, getMaxWidth } from "../marks/text";
import { createValueScale, getValueTicks } from "../marks/valueAxis";
import { useStore } from "../store";
import { Placeholder } from "./controls";
import { createOutputAxis } from "./OutputAxis";

type Numbers = NdArray<NumericArray>;
type Estimate = [value: number, low: number, high: number];

/** The first axis of an estimate's array is along the value and the bounds of its interval. */
export interface Distribution {
  source: "runs" | "emulator";
  runCount: number;
  blockCount: number;
  failedShare: number;
  mean: Numbers;
  sd: Numbers;
  quantiles: Numbers;
  scale: "linear" | "log";
  /** The ends of the axis. A threshold that the user typed may lie beyond them. */
  domain: [number, number];
  thresholds: Numbers;
  exceedance: Numbers;
  /** For each input, `share` is along the thresholds, and `exceedance` along its slices too. */
  drivers: { name: string; labels: string[]; share: Numbers; exceedance: Numbers }[];
}

export interface Fan {
  outputs: Numbers;
  quantiles: Numbers;
}

export const QUANTILE_LABELS = [
  "5% quantile",
  "25% quantile",
  "median",
  "75% quantile",
  "95% quantile",
];
const ROW_HEIGHT = 24;
const FAN_HEIGHT = 220;

/** Return the estimate at `index`, a flat index into the remaining axes of `array`. */
export function readEstimate({ data }: Numbers, index: number): Estimate {
  return [0, 1, 2].map((k) => data[(k * data.length) / 3 + index]) as Estimate;
}

/** Format a probability with two significant digits in its distance from 0 and from 1. */
export function formatChance(chance: number): string {
  const distance = Math.max(Math.min(chance, 1 - chance), 1e-6);
  return createFormatter(`.${Math.max(0, -1 - Math.floor(Math.log10(distance)))}~%`)(chance);
}

export function formatInterval([, low, high]: Estimate, format: (x: number) => string): string {
  if (!Number.isFinite(high)) return `at least ${format(low)}`;
  return Number.isFinite(low) ? `${format(low)} to ${format(high)}` : `at most ${format(high)}`;
}

export function createOutputFormatter({ quantiles }: Distribution) {
  return createRangeFormatter([quantiles.data[1], quantiles.data[3]]);
}

interface HistogramProps {
  data: Distribution;
  /** The index of the threshold. */
  index: number;
  title: string;
  height: number;
  onDrag(index: number): void;
  onCommit(index: number): void;
}

export function Histogram({ data, index, title, height, onDrag, onCommit }: HistogramProps) {
  const isDark = useStore().isDark.value;
  const isDragging = useRef(false);
  const [thresholds, chances] = [data.thresholds.data, data.exceedance.data];
  const [first, last] = data.domain.map((value) => bisectCenter(thresholds, value));
  const [top, bottom] = [14, height - 38];
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10 }[event.key];
    if (!step) return;
    event.preventDefault();
    onCommit(Math.max(first, Math.min(last, index + step)));
  };
  return (
    <Chart label={`The distribution of ${title}`} height={height}>
      {(width) => {
        const [left, right] = [24, width - 24];
        const x = createValueScale(data.scale, data.domain, [left, right]).clamp(true);
        const stride = Math.ceil((last - first) / Math.min(50, 2 * Math.sqrt(data.blockCount)));
        const bins = range(first, last, stride).map((start) => {
          const end = Math.min(last, start + stride);
          const [from, to] = [x(thresholds[start]), x(thresholds[end])];
          return { from, to, density: (chances[start] - chances[end]) / (to - from) };
        });
        const y = scaleLinear([0, max(bins, (bin) => bin.density) || 1], [bottom, top + 8]);
        const cursorX = x(thresholds[index]);
        const getBarPath = (clamp: (a: number, b: number) => number) =>
          bins
            .map(({ from, to, density }) => {
              const [start, end] = [clamp(from, cursorX), clamp(to - 1, cursorX)];
              return `M${start},${bottom}V${y(density)}H${end}V${bottom}z`;
            })
            .join("");
        const getIndexAt = (event: PointerEvent) =>
          bisectCenter(thresholds, x.invert(getPointer(event)[0]));
        const endDrag = (finalIndex: number) => {
          if (isDragging.current) onCommit(finalIndex);
          isDragging.current = false;
        };
        return (
          <>
            <AxisBottom
              scale={x}
              ticks={getValueTicks(data.scale, x, 95)}
              span={[top, bottom]}
              title={title}
            />
            <path d={getBarPath(Math.min)} fill={getSlotColor(undefined, isDark)} />
            <path d={getBarPath(Math.max)} fill={getSlotColor(5, isDark)} />
            <rect
              class="gsa-threshold-area"
              {...getRectProps({ left, right, top: 0, bottom })}
              role="slider"
              tabindex={0}
              aria-label={`Threshold of ${title}`}
              aria-valuemin={thresholds[0]}
              aria-valuemax={thresholds[thresholds.length - 1]}
              aria-valuenow={thresholds[index]}
              onKeyDown={onKeyDown}
              onPointerDown={(event) => {
                if (event.button !== 0) return;
                isDragging.current = true;
                event.currentTarget.setPointerCapture(event.pointerId);
                onDrag(getIndexAt(event));
              }}
              onPointerMove={(event) => isDragging.current && onDrag(getIndexAt(event))}
              onPointerUp={(event) => endDrag(getIndexAt(event))}
              onPointerCancel={() => endDrag(index)}
            />
            <g class="gsa-threshold" transform={`translate(${cursorX},0)`}>
              <line y1={top} y2={bottom} />
              <path d={`M-9,${top - 6}l6,-6h6l6,6l-6,6h-6z`} />
            </g>
          </>
        );
      }}
    </Chart>
  );
}

interface DriversProps {
  data: Distribution;
  index: number;
  maxCount: number;
}

/** The chance of exceedance in each slice of the inputs that change it most. */
export function Drivers({ data, index, maxCount }: DriversProps) {
  const store = useStore();
  const thresholdCount = data.thresholds.data.length;
  const rows = data.drivers
    .filter(({ share }) => share.data[index] > 0)
    .sort((a, b) => b.share.data[index] - a.share.data[index])
    .slice(0, maxCount)
    .map(({ name, labels, exceedance }) => {
      const estimates = labels.map((_, s) => readEstimate(exceedance, s * thresholdCount + index));
      const chances = estimates.map(([value]) => value);
      const highest = maxIndex(chances);
      const text = `${formatChance(chances[highest])} at ${labels[highest]}`;
      return { name, labels, estimates, chances, text };
    });
  // The height is fixed, so that nothing moves while the threshold is dragged.
  const bottom = 8 + Math.min(maxCount, data.drivers.length) * ROW_HEIGHT;
  if (!rows.length) {
    return (
      <Placeholder height={bottom + 38}>
        <p>At this threshold, these runs show no single input that changes the chance.</p>
      </Placeholder>
    );
  }
  return (
    <Chart label="The chance of exceeding the threshold, by each input" height={bottom + 38}>
      {(width) => {
        const names = data.drivers.map(({ name }) => name);
        const [left, textWidth] = [getLabelWidth(names, width), Math.min(190, width * 0.3)];
        const maxChance = max(rows, ({ chances }) => max(chances)) as number;
        const x = scaleLinear([0, maxChance], [left + 6, width - textWidth - 12]);
        const overallX = x(data.exceedance.data[index]);
        return (
          <>
            <AxisBottom
              scale={x}
              span={[8, bottom]}
              format={formatChance}
              title="chance of exceeding it, in each range of the input"
            />
            <line class="gsa-guide" x1={overallX} x2={overallX} y1={8} y2={bottom} />
            {rows.map(({ name, labels, estimates, chances, text }, rank) => (
              <InputRow
                key={name}
                {...{ name, left, width }}
                y={8 + (rank + 0.5) * ROW_HEIGHT}
                height={ROW_HEIGHT}
                value={max(chances)}
                getTooltip={() =>
                  estimates.map((estimate, s) => [
                    labels[s],
                    `${formatChance(estimate[0])} (${formatInterval(estimate, formatChance)})`,
                  ])
                }
              >
                <g class="gsa-dimmable" stroke={store.getColor(name)}>
                  <path
                    d={`M${x(Math.min(...chances))},0H${x(Math.max(...chances))}`}
                    stroke-width={2}
                  />
                  <path
                    class="gsa-dots"
                    stroke-width={9}
                    d={getDotPath(
                      chances.length,
                      (s) => x(chances[s]),
                      () => 0,
                    )}
                  />
                </g>
                <text x={x(Math.max(...chances)) + 10} dy="0.32em" class="gsa-muted gsa-outlined">
                  {fitText(text, textWidth)}
                </text>
              </InputRow>
            ))}
          </>
        );
      }}
    </Chart>
  );
}

/** The median and the central 50% and 90% of each output of a series. */
export function FanChart({ data, threshold }: { data: Fan; threshold: number }) {
  const store = useStore();
  const [outputs, color] = [Array.from(data.outputs.data), getAccentColor(store.isDark.value)];
  const getQuantile = (i: number, q: number) => data.quantiles.data[i * QUANTILE_LABELS.length + q];
  const [top, bottom] = [10, FAN_HEIGHT - 40];
  const y = scaleLinear(extent(data.quantiles.data) as [number, number], [bottom, top]).nice();
  const format = createRangeFormatter(y.domain());
  const getTooltip = (k: number) =>
    QUANTILE_LABELS.map((label, q): [string, string] => [
      label,
      outputs.includes(k) ? format(getQuantile(outputs.indexOf(k), q)) : "–",
    ]).toReversed();
  return (
    <Chart label="The median and the central 50% and 90% of each output" height={FAN_HEIGHT}>
      {(width) => {
        const [left, right] = [getMaxWidth(getTicks(y, 48).map(([, s]) => s)) + 28, width - 24];
        const [x, axis] = createOutputAxis(store, { left, right, top, bottom }, getTooltip);
        const getY = (q: number) => (_: number, i: number) => y(getQuantile(i, q));
        const isDefined = (_: number, i: number) => Number.isFinite(getQuantile(i, 0));
        return (
          <>
            <AxisLeft scale={y} span={[left, right]} title="median, 50% and 90%" />
            {axis}
            <g class="gsa-no-pointer" data-fan={outputs.length}>
              {[0, 1].map((q) => (
                <path
                  key={q}
                  d={area(x, getY(q), getY(4 - q)).defined(isDefined)(outputs) ?? ""}
                  fill={color}
                  fill-opacity={0.24}
                />
              ))}
              <path
                class="gsa-line"
                d={line(x, getY(2)).defined(isDefined)(outputs) ?? ""}
                stroke={color}
                stroke-width={2}
              />
              {y(threshold) >= top && y(threshold) <= bottom && (
                <path class="gsa-guide" d={`M${left},${y(threshold)}H${right}`} />
              )}
            </g>
          </>
        );
      }}
    </Chart>
  );
}
