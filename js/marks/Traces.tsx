/** A line chart with one line per input, an interval band and a label at the line's end. */
import { max, min } from "d3-array";
import { scaleLinear } from "d3-scale";
import { area, line } from "d3-shape";
import type { ComponentChildren } from "preact";
import { type TooltipData, useStore } from "../store";
import { AxisLeft, getTicks } from "./Axis";
import { Chart, getDotPath } from "./Chart";
import { separatePositions } from "./layout";
import { getLinkedProps } from "./linked";
import { fitName, getMaxWidth } from "./text";

export interface Trace {
  name: string;
  points: { value: number; low: number; high: number }[];
  getTooltip(): TooltipData["rows"];
}

interface Props {
  label: string;
  title: string;
  format(value: number): string;
  height: number;
  traces: Trace[];
  /** Given the plot bounds, return the x accessor and the background, including the axis. */
  createXAxis(
    left: number,
    right: number,
    span: [number, number],
  ): [(k: number) => number, ComponentChildren];
}

const MAX_DOTS = 16;

export function Traces({ label, title, format, height, traces, createXAxis }: Props) {
  const store = useStore();
  const points = traces.flatMap((trace) => trace.points);
  const [minValue, maxValue] = [min(points, (p) => p.value) ?? 0, max(points, (p) => p.value) ?? 0];
  // Clip the widest intervals, which would otherwise compress the lines.
  const padding = (Math.max(maxValue, 0) - Math.min(minValue, 0) || 1) * 0.25;
  const domain = [
    Math.min(
      0,
      minValue < 0 ? Math.max(min(points, (p) => p.low) ?? minValue, minValue - padding) : 0,
    ),
    Math.min(max(points, (p) => p.high) || padding, Math.max(maxValue, 0) + padding) * 1.02,
  ];
  const [top, bottom] = [10, height - 40];
  const y = scaleLinear(domain, [bottom, top]).clamp(true);
  const lastValues = traces.map(
    (trace) => trace.points.findLast((p) => !Number.isNaN(p.value))?.value ?? 0,
  );
  const labelYs = separatePositions(lastValues.map(y), 14, bottom + 6);
  return (
    <Chart label={label} height={height}>
      {(width) => {
        const left = getMaxWidth(getTicks(y, 48, format).map(([, text]) => text)) + 28;
        const labelWidth = Math.min(
          width * 0.26,
          getMaxWidth(traces.map((trace) => trace.name)) + 4,
        );
        const right = width - labelWidth - 22;
        const [x, background] = createXAxis(left, right, [top, bottom]);
        type Point = Trace["points"][0];
        const path = line<Point>(
          (_, k) => x(k),
          (p) => y(p.value),
        ).defined((p) => !Number.isNaN(p.value));
        const band = area<Point>(
          (_, k) => x(k),
          (p) => y(p.low),
          (p) => y(p.high),
        ).defined((p) => Number.isFinite(p.low + p.high));
        return (
          <>
            <AxisLeft scale={y} span={[left, right]} {...{ title, format }} />
            {background}
            {traces.map(({ name, points, getTooltip }, t) => {
              const color = store.getColor(name);
              const hovered = store.hovered.value === name;
              return (
                <g
                  key={name}
                  {...getLinkedProps(store, name, getTooltip)}
                  data-points={points.length}
                >
                  <rect
                    class="gsa-highlight"
                    x={right + 12}
                    y={labelYs[t] - 7}
                    width={labelWidth + 9}
                    height={14}
                    rx={4}
                  />
                  <g class="gsa-dimmable" stroke={color}>
                    <path
                      class="gsa-no-pointer"
                      d={band(points) ?? ""}
                      fill={color}
                      fill-opacity={hovered ? 0.3 : 0.14}
                      stroke="none"
                    />
                    <path class="gsa-line" d={path(points) ?? ""} stroke-width={hovered ? 3 : 2} />
                    {points.length <= MAX_DOTS && (
                      <path
                        class="gsa-dots"
                        d={getDotPath(points.length, x, (k) => y(points[k].value))}
                        stroke-width={6}
                      />
                    )}
                    <path
                      class="gsa-line"
                      d={`M${right + 4},${y(lastValues[t])}L${right + 13},${labelYs[t]}`}
                    />
                  </g>
                  <text x={right + 17} y={labelYs[t]} dy="0.32em">
                    {fitName(store, name, labelWidth)}
                  </text>
                </g>
              );
            })}
          </>
        );
      }}
    </Chart>
  );
}

/** Return up to `maxCount` names: the selected inputs first, then the top-ranked ones. */
export function getTracedNames(
  ranking: string[],
  selection: ReadonlySet<string>,
  maxCount = 8,
): string[] {
  const selected = selection.size ? ranking.filter((name) => selection.has(name)) : [];
  return [...new Set([...selected.slice(0, maxCount), ...ranking.slice(0, maxCount)])].slice(
    0,
    maxCount,
  );
}
