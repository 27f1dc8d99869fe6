/** Heat map of the mean output over two inputs. */
import { extent } from "d3-array";
import type { NdArray, NumericArray } from "../dataset";
import { Chart, getPointer } from "../marks/Chart";
import { outputColorScale } from "../marks/colors";
import { createRangeFormatter } from "../marks/format";
import { ColorBar } from "../marks/Legend";
import { clearHover, showTooltip } from "../marks/linked";
import { fitName, fitText, getMaxWidth } from "../marks/text";
import { useStore } from "../store";
import { Placeholder } from "./controls";
import { MORE_ROWS_PROMPT } from "./curves";
import { getColumns, getOutputTitle } from "./indices";
import { QueryStatus, useCostedQuery } from "./queries";

interface SurfaceData {
  pair: [string, string];
  /** Slice labels of each input. */
  labels: [string[], string[]];
  mean: NdArray<NumericArray>;
  /** Whether the rows' inputs are independent, so that the surface is the model's own. */
  isIndependent: boolean;
}

const PLOT_TOP = 42;

const isRange = (label: string) => / to −?\d/.test(label);

/** Return about `maxCount` ticks: at the centre of a level, or the lower bound of a range. */
function getSliceTicks(labels: string[], maxCount: number): [position: number, text: string][] {
  const stride = Math.ceil(labels.length / Math.max(1, maxCount));
  const ticks = labels.map((label, i): [number, string] => {
    return isRange(label) ? [i, label.split(" to ")[0]] : [i + 0.5, label];
  });
  const lastIndex = labels.length - 1;
  if (labels[lastIndex] !== "missing") return ticks.filter((_, i) => i % stride === 0);
  return ticks.filter(
    (_, i) => i === lastIndex || (i % stride === 0 && i <= lastIndex - stride * 1.2),
  );
}

function SurfaceGrid({
  surface: { pair, labels, mean },
  height,
}: {
  surface: SurfaceData;
  height: number;
}) {
  const store = useStore();
  const [low = 0, high = 0] = extent(mean.data);
  const format = createRangeFormatter([low, high]);
  const [columnCount, rowCount] = mean.shape;
  const title = `average ${getOutputTitle(store)}`;
  return (
    <Chart label={`${title} over ${pair[0]} and ${pair[1]}`} height={height}>
      {(width) => {
        const bottom = height - 38;
        const yTicks = getSliceTicks(
          labels[1],
          (bottom - PLOT_TOP) / (labels[1].some(isRange) ? 26 : 13),
        );
        const left = Math.min(width * 0.3, getMaxWidth(yTicks.map(([, text]) => text)) + 26);
        const right = Math.min(width - 20, left + (bottom - PLOT_TOP) * 1.7);
        const [cellWidth, cellHeight] = [
          (right - left) / columnCount,
          (bottom - PLOT_TOP) / rowCount,
        ];
        const xTicks = getSliceTicks(
          labels[0],
          (right - left) /
            Math.min(80, getMaxWidth(getSliceTicks(labels[0], 99).map(([, text]) => text)) + 22),
        );
        const onPointerMove = (event: PointerEvent) => {
          const [px, py] = getPointer(event);
          const [i, j] = [
            Math.floor((px - left) / cellWidth),
            Math.floor((bottom - py) / cellHeight),
          ];
          showTooltip(store, event, `${title}: ${format(mean.data[i * rowCount + j])}`, [
            [pair[0], labels[0][i]],
            [pair[1], labels[1][j]],
          ]);
        };
        return (
          <g class="gsa-axis" data-surface={pair.join(", ")}>
            <ColorBar
              x={right - 112}
              y={0}
              colorScale={outputColorScale}
              endLabels={[format(Math.abs(low) < (high - low) / 1000 ? 0 : low), format(high)]}
              title={title}
            />
            <g
              shape-rendering="crispEdges"
              onPointerMove={onPointerMove}
              onPointerLeave={() => clearHover(store)}
            >
              {Array.from(
                mean.data,
                (value, k) =>
                  !Number.isNaN(value) && (
                    <rect
                      key={k}
                      x={left + Math.floor(k / rowCount) * cellWidth}
                      y={bottom - ((k % rowCount) + 1) * cellHeight}
                      width={cellWidth}
                      height={cellHeight}
                      fill={outputColorScale((value - low) / (high - low || 1))}
                    />
                  ),
              )}
            </g>
            <rect
              class="gsa-zero"
              x={left}
              y={PLOT_TOP}
              width={right - left}
              height={bottom - PLOT_TOP}
              fill="none"
            />
            {xTicks.map(([position, text]) => (
              <text
                key={position}
                x={left + position * cellWidth}
                y={bottom + 15}
                text-anchor="middle"
              >
                {fitText(text, (right - left) / xTicks.length + 6, labels[0])}
              </text>
            ))}
            {yTicks.map(([position, text]) => (
              <text
                key={position}
                x={left - 6}
                y={bottom - position * cellHeight}
                dy="0.32em"
                text-anchor="end"
              >
                {fitText(text, left - 18, labels[1])}
              </text>
            ))}
            <text x={(left + right) / 2} y={bottom + 32} text-anchor="middle">
              {fitName(store, pair[0], right - left)}
            </text>
            <text
              transform={`translate(10,${(PLOT_TOP + bottom) / 2}) rotate(-90)`}
              text-anchor="middle"
            >
              {fitName(store, pair[1], bottom - PLOT_TOP)}
            </text>
          </g>
        );
      }}
    </Chart>
  );
}

export function Surface({ names, height }: { names: string[]; height: number }) {
  const store = useStore();
  const columns = names.map((name) => getColumns(store, name));
  const isUngroupedPair = columns.length === 2 && columns.every((members) => members.length === 1);
  const pair = columns
    .flat()
    .sort((a, b) => a - b)
    .map((j) => store.metadata.value.inputs[j]);
  const query = useCostedQuery<SurfaceData>(
    "surface",
    isUngroupedPair ? { output: store.outputIndex.value, pair } : null,
  );
  if (!isUngroupedPair) {
    return (
      <Placeholder height={height}>
        <p>A group has no one axis. Select two single inputs to see how they act together.</p>
      </Placeholder>
    );
  }
  if (!query.value) return <QueryStatus query={query} height={height} prompt={MORE_ROWS_PROMPT} />;
  if (query.value.mean.data.every(Number.isNaN)) {
    return (
      <Placeholder height={height}>
        <p>No cell of these two inputs holds five rows.</p>
      </Placeholder>
    );
  }
  return (
    <div>
      <SurfaceGrid surface={query.value} height={height} />
      {!query.value.isIndependent && (
        <p class="gsa-note gsa-caption">
          Each cell is the average of its rows, where related inputs move along. So it can differ
          from the model's own curves in Effects.
        </p>
      )}
    </div>
  );
}
