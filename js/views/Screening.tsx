import { max } from "d3-array";
import { scaleLinear } from "d3-scale";
import { useMemo } from "preact/hooks";
import { AxisBottom, AxisLeft, getTicks } from "../marks/Axis";
import { Brush } from "../marks/Brush";
import { Canvas, Chart, DeferredChart } from "../marks/Chart";
import { getAccentColor, getSlotColor } from "../marks/colors";
import { type Box, findNearest, placeLabels } from "../marks/layout";
import { getIndexRows, getLinkedProps, showTooltip } from "../marks/linked";
import { fitName, getMaxWidth, measureText } from "../marks/text";
import type { Result } from "../protocol";
import { getRankOrder } from "../ranking";
import { useStore } from "../store";
import type { View } from "./view";

/** Number of top-ranked inputs drawn as SVG marks. The others are painted on a canvas. */
const SVG_POINT_COUNT = 12;
const MAX_CIRCLES = 1500;
const MAX_OVERDRAW = 3;

function MorrisPlot({ width, height }: { width: number; height: number }) {
  const store = useStore();
  const result = store.getResult("morris") as Result;
  const { data } = result;
  const [indexers, isDark, selection] = [
    store.indexers.value,
    store.isDark.value,
    store.selection.value,
  ];
  const names = data.getStrings("input");

  const plot = useMemo(() => {
    const [muStar, sigma] = [
      data.getNumbers("mu_star", indexers),
      data.getNumbers("sigma", indexers),
    ];
    const xMax = (max(muStar) || 1) * 1.08;
    const y = scaleLinear([0, Math.max((max(sigma) ?? 0) * 1.12, xMax / 3)], [height - 42, 10]);
    const left = getMaxWidth(getTicks(y, 48).map(([, label]) => label)) + 28;
    const x = scaleLinear([0, xMax], [left, width - 14]);
    const px = Float64Array.from(muStar, (value) => x(value) ?? NaN);
    const py = Float64Array.from(sigma, (value) => y(value || 0));
    const order = getRankOrder(muStar).filter((i) => muStar[i] >= 0);
    const topInputs = [...order.slice(0, SVG_POINT_COUNT)];
    const frame = { left: left - 6, right: width - 4, top: 2, bottom: height - 36 };
    const texts = topInputs.map((i) => fitName(store, names[i], 150));
    const points = topInputs.map((i, rank) => ({
      x: px[i],
      y: py[i],
      width: measureText(texts[rank]),
    }));
    const labels = placeLabels(points, frame);
    return {
      sigma,
      x,
      y,
      px,
      py,
      topInputs,
      otherInputs: order.slice(SVG_POINT_COUNT),
      frame,
      texts,
      labels,
    };
  }, [data, indexers, width, height]);
  const { sigma, x, y, px, py, topInputs, otherInputs, frame, texts, labels } = plot;
  const paintDots = (context: CanvasRenderingContext2D, isIncluded: (i: number) => boolean) => {
    // Many inputs map to the same few pixels, so draw each pixel at most MAX_OVERDRAW times.
    const drawCounts = new Uint8Array(width * height);
    for (const i of otherInputs) {
      const pixel = Math.floor(py[i]) * width + Math.floor(px[i]);
      if (drawCounts[pixel] >= MAX_OVERDRAW || !isIncluded(i)) continue;
      drawCounts[pixel]++;
      if (otherInputs.length > MAX_CIRCLES) context.fillRect(px[i] - 1.25, py[i] - 1.25, 2.5, 2.5);
      else {
        context.beginPath();
        context.arc(px[i], py[i], 3, 0, 2 * Math.PI);
        context.fill();
      }
    }
  };
  const findInBox = ({ left, right, top, bottom }: Box) =>
    names.filter((_, i) => px[i] >= left && px[i] <= right && py[i] >= top && py[i] <= bottom);
  const hoveredIndex = data.indexOf("input", store.hovered.value ?? "");
  const diagonalEnd = Math.min(x.domain()[1], y.domain()[1]);
  const [[left, right], [bottom, top]] = [x.range(), y.range()];
  return (
    <Chart
      label="Each input's mean effect against the spread of its effects"
      height={height}
      renderCanvas={() => (
        <>
          <Canvas
            {...{ width, height }}
            dependencies={[plot, isDark]}
            paint={(context) => {
              context.fillStyle = `${getSlotColor(undefined, isDark)}99`;
              paintDots(context, () => true);
            }}
          />
          <Canvas
            {...{ width, height }}
            dependencies={[plot, isDark, selection]}
            paint={(context) => {
              context.fillStyle = getAccentColor(isDark);
              if (selection.size) paintDots(context, (i) => selection.has(names[i]));
            }}
          />
        </>
      )}
    >
      {() => (
        <>
          <AxisBottom scale={x} span={[top, bottom]} title="size of the effect (μ*)" />
          <AxisLeft scale={y} span={[left, right]} title="how much it varies (σ)" />
          <line class="gsa-guide" x1={left} y1={bottom} x2={x(diagonalEnd)} y2={y(diagonalEnd)} />
          <text class="gsa-muted" x={left + 8} y={top + 10}>
            bends or interacts
          </text>
          <text class="gsa-muted" x={right - 4} y={bottom - 22} text-anchor="end">
            {!topInputs.some((i) => px[i] > right - 200 && Math.abs(py[i] - bottom + 26) < 18) &&
              "steady effect"}
          </text>
          <Brush
            {...{ frame, findInBox }}
            findAtPoint={(point, event) => {
              const i = findNearest(
                names.length,
                (k) => px[k],
                (k) => py[k],
                point,
              );
              if (i >= 0) showTooltip(store, event, names[i], getIndexRows(store, result, i));
              return names[i] ?? null;
            }}
          />
          {labels.map((position, rank) => {
            const i = topInputs[rank];
            if (!position || Math.abs(position[1] - py[i]) < 1) return null;
            // Connect a displaced label to its point with a leader line.
            const end = Math.max(
              position[0] - 1,
              Math.min(px[i], position[0] + measureText(texts[rank])),
            );
            return (
              <path
                key={i}
                class="gsa-leader-line"
                d={`M${px[i]},${py[i]}L${end},${(py[i] + 3 * position[1]) / 4}`}
              />
            );
          })}
          {topInputs.map((_, k) => {
            // Draw in reverse rank order, so that the most important input is on top.
            const rank = topInputs.length - 1 - k;
            const i = topInputs[rank];
            const color = store.getColor(names[i]);
            return (
              <g
                key={names[i]}
                transform={`translate(${px[i]},${py[i]})`}
                aria-label={names[i]}
                {...getLinkedProps(store, names[i], () => getIndexRows(store, result, i))}
              >
                <circle class="gsa-highlight" r={8} />
                <circle
                  class="gsa-dimmable"
                  r={4.5}
                  fill={Number.isNaN(sigma[i]) ? "none" : color}
                  stroke={color}
                  stroke-width={1.8}
                />
              </g>
            );
          })}
          {labels.map(
            (position, rank) =>
              position && (
                <text
                  key={topInputs[rank]}
                  class="gsa-outlined gsa-no-pointer"
                  x={position[0]}
                  y={position[1]}
                  dy="0.32em"
                >
                  {texts[rank]}
                </text>
              ),
          )}
          {px[hoveredIndex] >= 0 && (
            <circle class="gsa-ring" cx={px[hoveredIndex]} cy={py[hoveredIndex]} r={7} />
          )}
        </>
      )}
    </Chart>
  );
}

function Screening({ compact }: { compact: boolean }) {
  const height = compact ? 220 : 340;
  return (
    <DeferredChart height={height}>
      {(width) => <MorrisPlot {...{ width, height }} />}
    </DeferredChart>
  );
}

export const screeningView: View = {
  id: "screening",
  title: "Screening",
  getHelp: () =>
    "Inputs to the right matter more, and above the dashed 1:1 line their effect bends or depends on others; rings (groups, categories) have no spread. Drag to select.",
  isAvailable: (store) => store.getResult("morris") !== undefined,
  getResults: (store) => [store.getResult("morris")],
  getLinkedViews: () => ["position", "ranking"],
  Component: Screening,
};
