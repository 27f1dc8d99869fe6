import type { ComponentChildren } from "preact";
import { fitText, measureText } from "./text";

/** A glyph, centred on the origin and at most 16 px wide, and its label. */
export type LegendEntry = [glyph: ComponentChildren, label: string];

const LINE_HEIGHT = 17;

function layoutEntries(entries: LegendEntry[], width: number): [x: number, y: number][] {
  let [x, y] = [0, 0];
  return entries.map(([, label]) => {
    const entryWidth = measureText(label) * 0.92 + 22;
    if (x > 0 && x + entryWidth > width) [x, y] = [0, y + LINE_HEIGHT];
    x += entryWidth + 14;
    return [x - entryWidth - 14, y];
  });
}

export function getLegendHeight(entries: LegendEntry[], width: number): number {
  return entries.length
    ? layoutEntries(entries, width)[entries.length - 1][1] + LINE_HEIGHT + 4
    : 0;
}

/** A wrapping legend at the top of a chart. It is part of the SVG, so exports include it. */
export function Legend({
  entries,
  width,
  x = 0,
}: {
  entries: LegendEntry[];
  width: number;
  x?: number;
}) {
  return (
    <g class="gsa-axis">
      {layoutEntries(entries, width).map(([left, top], i) => (
        <g key={entries[i][1]} transform={`translate(${x + left + 9},${top + 8})`}>
          {entries[i][0]}
          <text x={13} dy="0.32em">
            {fitText(entries[i][1], width)}
          </text>
        </g>
      ))}
    </g>
  );
}

export function renderSwatch(fill: string, opacity = 1) {
  return <rect x={-7} y={-5} width={14} height={10} rx={2} fill={fill} fill-opacity={opacity} />;
}

export function renderDot(fill: string) {
  return <circle r={3.5} fill={fill} />;
}

interface ColorBarProps {
  x: number;
  y: number;
  colorScale(fraction: number): string;
  endLabels: [string, string];
  title: string;
}

const COLOR_STEP_COUNT = 16;

/** A colour bar that ends at `x + 96`, with `title` above and `endLabels` below. */
export function ColorBar({ x, y, colorScale, endLabels, title }: ColorBarProps) {
  const width = Math.max(96, measureText(endLabels.join("")) + 8);
  const step = width / COLOR_STEP_COUNT;
  return (
    <g class="gsa-axis" transform={`translate(${x + 96 - width},${y})`}>
      <text x={width} y={8} text-anchor="end">
        {fitText(title, Math.min(x + 96, 260))}
      </text>
      {Array.from({ length: COLOR_STEP_COUNT }, (_, i) => (
        <rect
          key={i}
          x={i * step}
          y={13}
          width={step + 0.4}
          height={8}
          fill={colorScale(i / (COLOR_STEP_COUNT - 1))}
        />
      ))}
      <text y={34}>{endLabels[0]}</text>
      <text x={width} y={34} text-anchor="end">
        {endLabels[1]}
      </text>
    </g>
  );
}
