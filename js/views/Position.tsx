import { extent, greatest, max, min } from "d3-array";
import { scaleLinear } from "d3-scale";
import { useMemo } from "preact/hooks";
import { AxisBottom, AxisLeft, getTicks, type Scale, type Tick } from "../marks/Axis";
import { Brush } from "../marks/Brush";
import { Canvas, Chart, DeferredChart, getPointer } from "../marks/Chart";
import { getAccentColor } from "../marks/colors";
import { formatCount } from "../marks/format";
import { getLegendHeight, Legend, type LegendEntry, renderSwatch } from "../marks/Legend";
import { placeLabels } from "../marks/layout";
import { getIndexRows, showTooltip } from "../marks/linked";
import { fitName, getMaxWidth, measureText } from "../marks/text";
import type { Result } from "../protocol";
import { useMarksText, useZoom } from "../shell/positionState";
import { useStore } from "../store";
import { MethodPicker, Toolbar, useIndex } from "./controls";
import { getColumns, getFormatter, getSymbol } from "./indices";
import {
  type ColumnRange,
  centerWindow,
  computeProfile,
  findRuns,
  getPixelColumns,
  type Profile,
} from "./profile";
import type { View } from "./view";

const MIN_INPUTS = 100;
const BAND_OPACITY = [0.22, 0.45];
const MAX_PEAK_LABELS = 6;
/** A highlighted column stays visible at this width, in pixels, however many share a pixel. */
const MIN_BAND_WIDTH = 4;

/** Return one SVG path with a vertical band for each of `runs`. */
function getBandPath(runs: ColumnRange[], x: Scale, top: number, bottom: number): string {
  const bands = runs.map(([from, to]) => {
    const width = Math.max(MIN_BAND_WIDTH, Math.round(x(to) - x(from)));
    const left = Math.round((x(from) + x(to) - width) / 2);
    return `M${left},${top}h${width}V${bottom}h${-width}z`;
  });
  return [...new Set(bands)].join("");
}

/** Paint the min-max range per pixel, which preserves isolated peaks at any zoom level. */
function paintProfile(
  context: CanvasRenderingContext2D,
  profile: Profile,
  window: ColumnRange,
  x: Scale,
  y: Scale,
  colors: [string, string],
) {
  const [left, right] = x.range();
  const pixelCount = Math.round(right - left);
  const paintRange = (low: ArrayLike<number>, high: ArrayLike<number>, connected: boolean) => {
    let previous = NaN;
    for (let pixel = 0; pixel < pixelCount; pixel++) {
      const [from, to] = getPixelColumns(pixel, pixelCount, window);
      let [minValue, maxValue] =
        connected && !Number.isNaN(previous) ? [previous, previous] : [Infinity, -Infinity];
      for (let j = from; j < to; j++) {
        const i = profile.inputByColumn[j];
        if (low[i] < minValue) minValue = low[i];
        if (high[i] > maxValue) maxValue = high[i];
      }
      previous = low[profile.inputByColumn[to - 1]] ?? NaN;
      const padding = connected ? 0.7 : 0;
      if (minValue <= maxValue)
        context.fillRect(
          left + pixel,
          y(maxValue) - padding,
          1,
          y(minValue) - y(maxValue) + 2 * padding,
        );
    }
  };
  context.fillStyle = colors[0];
  profile.bands.forEach(([low, high], b) => {
    context.globalAlpha = BAND_OPACITY[b];
    paintRange(low, high, false);
  });
  context.globalAlpha = 1;
  context.fillStyle = colors[1];
  paintRange(profile.line, profile.line, true);
}

function ProfileChart({
  compact,
  width,
  height,
}: {
  compact: boolean;
  width: number;
  height: number;
}) {
  const store = useStore();
  const result = store.primary.value as Result;
  const { data } = result;
  const [indexers, isDark, selection] = [
    store.indexers.value,
    store.isDark.value,
    store.selection.value,
  ];
  const inputs = store.metadata.value.inputs;
  const names = data.getStrings("input");
  const [index, indexPicker] = useIndex(result);
  const [window, setWindow] = useZoom();
  const [marksText, setMarksText, unknownMarks] = useMarksText();

  const profile = useMemo(
    () =>
      computeProfile(data, index, indexers, inputs.length, (name) => getColumns(store, name, data)),
    [data, index, indexers, store.groups.value],
  );
  const { inputByColumn, line, bands, replicateCount } = profile;
  const marks = store.marks.value;
  const color = getAccentColor(isDark);
  const lineColor = replicateCount ? (isDark ? "#e6e9ed" : "#14202e") : color;
  const legend: LegendEntry[] = [
    [
      <path key="line" d="M-7,0H7" stroke={lineColor} stroke-width={1.6} />,
      replicateCount ? `median of ${replicateCount} replicates` : data.getLabel(index),
    ],
    ...bands.map(
      (_, b): LegendEntry => [
        renderSwatch(color, BAND_OPACITY[b] * (1 + b / 3)),
        replicateCount ? ["range", "middle half"][b] : "95% interval",
      ],
    ),
  ];
  if (marks.length) legend.push([<path key="mark" class="gsa-mark" d="M0,-6V6" />, "your marks"]);
  if (selection.size)
    legend.push([
      <g key="selection" class="gsa-selection">
        {renderSwatch("inherit")}
      </g>,
      "selected",
    ]);

  const [top, bottom] = [getLegendHeight(legend, width) + 4, height - 46];
  const format = getFormatter(result.data, index);
  const [from, to] = window;
  const plot = useMemo(() => {
    const visible = [...new Set(inputByColumn.subarray(from, to))].filter((i) =>
      Number.isFinite(line[i]),
    );
    const [low, high] = bands[0] ?? [line, line];
    // Clip outlying intervals to `limit`; they would otherwise compress the line.
    const limit = 1.5 * (max(visible, (i) => Math.abs(line[i])) ?? 0);
    const domain = [
      Math.min(0, min(visible, (i) => min([line[i], Math.max(low[i], -limit)])) ?? 0),
      Math.max(0, max(visible, (i) => max([line[i], Math.min(high[i], limit)])) ?? 0),
    ];
    const y = scaleLinear(
      [domain[0], domain[1] > domain[0] ? domain[1] * 1.06 : 1],
      [bottom, top],
    ).clamp(true);
    const left = getMaxWidth(getTicks(y, 48, format).map(([, text]) => text)) + 28;
    const x = scaleLinear(window, [left, width - 16]);
    const frame = { left, right: width - 16, top, bottom };
    // Label only well-separated peaks, because adjacent inputs tend to have similar values.
    const peaks: { x: number; y: number; width: number; text: string; i: number }[] = [];
    visible.sort((a, b) => Math.abs(line[b]) - Math.abs(line[a]));
    for (const i of visible.slice(0, 200)) {
      if (peaks.length === MAX_PEAK_LABELS || Math.abs(line[i]) <= Math.abs(line[visible[0]]) / 5)
        break;
      // A scattered group is marked on its longest run of members.
      const span: ColumnRange = [
        inputByColumn.indexOf(i, from),
        inputByColumn.lastIndexOf(i, to - 1) + 1,
      ];
      const runs = findRuns(span, (j) => inputByColumn[j] === i);
      const [start, end] = greatest(runs, (run) => run[1] - run[0]) as ColumnRange;
      const [px, text] = [x((start + end) / 2), fitName(store, names[i], 130)];
      if (peaks.every((peak) => Math.abs(peak.x - px) > 30)) {
        peaks.push({ x: px, y: y(line[i]), width: measureText(text) * 0.92, text, i });
      }
    }
    return { x, y, frame, peaks, labels: placeLabels(peaks, { ...frame, top: top - 6 }) };
  }, [profile, from, to, width, top, bottom]);
  const { x, y, frame, peaks, labels } = plot;
  const getColumnAt = (px: number) => Math.max(from, Math.min(to - 1, Math.floor(x.invert(px))));
  const isSelected = (j: number) =>
    selection.has(inputs[j]) || selection.has(names[inputByColumn[j]]);
  const zoomBy = (factor: number, shift = 0) =>
    setWindow(
      centerWindow((from + to) / 2 + shift * (to - from), (to - from) * factor, inputs.length),
    );
  const zoomToSelection = () => {
    const [first, last] = extent([...inputs.keys()].filter(isSelected));
    if (first !== undefined)
      setWindow(centerWindow((first + last + 1) / 2, (last - first + 1) * 1.2, inputs.length));
  };
  const onWheel = (event: WheelEvent) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const [factor, anchor] = [event.deltaY > 0 ? 1.3 : 1 / 1.3, x.invert(getPointer(event)[0])];
    setWindow(
      centerWindow(
        anchor + ((from + to) / 2 - anchor) * factor,
        (to - from) * factor,
        inputs.length,
      ),
    );
  };
  const selectedRuns = useMemo(() => findRuns(window, isSelected), [plot, selection]);
  const hovered = store.hovered.value;
  const hoveredColumns = new Set(hovered === null ? [] : getColumns(store, hovered, data));
  const hoveredRuns = hoveredColumns.size ? findRuns(window, (j) => hoveredColumns.has(j)) : [];
  const isFullRange = to - from === inputs.length;
  const renderButton = (label: string, text: string, disabled: boolean, onClick: () => void) => (
    <button type="button" aria-label={label} title={label} {...{ disabled, onClick }}>
      {text}
    </button>
  );
  const ticks = x
    .ticks((frame.right - frame.left) / 110)
    .filter((j) => Number.isInteger(j) && j < to)
    .map((j): Tick => [j + 0.5, to - from > 60 ? formatCount(j) : fitName(store, inputs[j], 105)]);
  return (
    <>
      <Toolbar>
        {!compact && <MethodPicker />}
        {!compact && indexPicker}
        {!compact && (
          <input
            aria-label="Marks: names or positions"
            placeholder="Mark names or positions"
            value={marksText}
            onInput={(event) => setMarksText(event.currentTarget.value)}
          />
        )}
        {unknownMarks.length > 0 && (
          <span class="gsa-note gsa-truncated">No input {unknownMarks.join(", ")}</span>
        )}
        <span class="gsa-pager">
          {renderButton("Zoom to the selection", "Selection", !selection.size, zoomToSelection)}
          {renderButton("Move left", "‹", from === 0, () => zoomBy(1, -0.5))}
          {renderButton("Zoom in", "+", false, () => zoomBy(0.4))}
          {renderButton("Zoom out", "−", isFullRange, () => zoomBy(2.5))}
          {renderButton("Move right", "›", to === inputs.length, () => zoomBy(1, 0.5))}
          {renderButton("Show all", "All", isFullRange, () => setWindow([0, inputs.length]))}
        </span>
      </Toolbar>
      <div data-window={`${from} ${to}`}>
        <Chart
          label={`${data.getLabel(index)} along the inputs`}
          height={height}
          renderCanvas={() => (
            <Canvas
              {...{ width, height }}
              dependencies={[plot, isDark]}
              paint={(context) => paintProfile(context, profile, window, x, y, [color, lineColor])}
            />
          )}
        >
          {() => (
            <g onWheel={onWheel}>
              <Legend entries={legend} width={width} />
              <AxisLeft
                scale={y}
                span={[frame.left, frame.right]}
                title={`${data.getLabel(index)} (${getSymbol(index)})`}
                format={format}
              />
              <AxisBottom
                scale={x}
                span={[top, bottom + 7]}
                title="position among the inputs"
                ticks={ticks}
              />
              {marks
                .filter(([, j]) => j >= from && j < to)
                .map(([label, j]) => (
                  <g
                    key={`${label} ${j}`}
                    data-mark={label}
                    transform={`translate(${x(j + 0.5)},0)`}
                  >
                    <path class="gsa-mark" d={`M0,${top}V${bottom}`} opacity={0.28} />
                    <path class="gsa-mark" d={`M0,${bottom + 2}l3,5h-6z`} />
                  </g>
                ))}
              <g class="gsa-selection" data-selected-runs={selectedRuns.length}>
                <path d={getBandPath(selectedRuns, x, top, bottom)} fill-opacity={0.4} />
                <path
                  class="gsa-selection-strip"
                  d={getBandPath(selectedRuns, x, bottom + 2, bottom + 7)}
                />
              </g>
              <path class="gsa-brush" d={getBandPath(hoveredRuns, x, top, bottom)} />
              {peaks.map(({ x: px, y: py, text, i }, k) => (
                <g key={i} class="gsa-no-pointer" data-peak={names[i]}>
                  <circle
                    class="gsa-outline"
                    cx={px}
                    cy={py}
                    r={3.5}
                    fill={store.getColor(names[i])}
                  />
                  {labels[k] && (
                    <text
                      class="gsa-outlined"
                      font-size={11}
                      x={labels[k][0]}
                      y={labels[k][1]}
                      dy="0.32em"
                    >
                      {text}
                    </text>
                  )}
                </g>
              ))}
              <Brush
                frame={frame}
                horizontal
                findInBox={({ left, right }) =>
                  [
                    ...new Set(inputByColumn.subarray(getColumnAt(left), getColumnAt(right) + 1)),
                  ].flatMap((i) => names[i] ?? [])
                }
                findAtPoint={([px], event) => {
                  // If several columns share a pixel, use the one with the largest magnitude.
                  const tolerance = (to - from) / (frame.right - frame.left) > 0.3 ? 3 : 0;
                  const [first, last] = [getColumnAt(px - tolerance), getColumnAt(px + tolerance)];
                  const i = inputByColumn
                    .subarray(first, last + 1)
                    .reduce(
                      (best, k) => (Math.abs(line[k]) > Math.abs(line[best] || 0) ? k : best),
                      inputByColumn[getColumnAt(px)],
                    );
                  if (i < 0) return null;
                  const nearbyMarks = marks
                    .filter(([, j]) => j >= first && j <= last)
                    .map(([label]) => label);
                  showTooltip(store, event, names[i], [
                    ...getIndexRows(store, result, i),
                    ...(nearbyMarks.length
                      ? [["your mark", nearbyMarks.join(", ")] as [string, string]]
                      : []),
                  ]);
                  return names[i];
                }}
              />
            </g>
          )}
        </Chart>
      </div>
    </>
  );
}

function Position({ compact }: { compact: boolean }) {
  const height = compact ? 200 : 320;
  return (
    <DeferredChart height={height}>
      {(width) => <ProfileChart {...{ compact, width, height }} />}
    </DeferredChart>
  );
}

export const positionView: View = {
  id: "position",
  title: "Position",
  getHelp: () =>
    "Peaks show where along the ordered inputs the output is decided; drag to select a stretch, and zoom with the buttons or with Ctrl and the wheel.",
  isAvailable: (store) =>
    store.primary.value !== undefined &&
    (store.metadata.value.inputs.length >= MIN_INPUTS ||
      store.marks.value.length > 0 ||
      store.viewId.value === "position"),
  getResults: (store) => [store.primary.value],
  getLinkedViews: () => ["ranking"],
  Component: Position,
};
