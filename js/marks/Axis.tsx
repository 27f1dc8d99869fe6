import type { ScaleContinuousNumeric } from "d3-scale";
import { useStore } from "../store";
import { formatValue } from "./format";
import { fitName, fitText, getMaxWidth, measureText } from "./text";

export type Scale = ScaleContinuousNumeric<number, number>;
export type Tick = [value: number, label: string];

const LABEL_ANGLE = 35;
const LABEL_ANGLE_SINE = Math.sin((LABEL_ANGLE * Math.PI) / 180);

interface Props {
  scale: Scale;
  /** Pixel extent of the plot perpendicular to the axis, spanned by the grid lines. */
  span: [number, number];
  title?: string;
  format?: (value: number) => string;
  /** Overrides the ticks generated from `scale`. */
  ticks?: Tick[];
  /** Whether the tick labels are category names, none of which may be dropped. */
  categorical?: boolean;
  /** Extra chart height for rotated labels, from `getRotatedHeight`. */
  rotatedHeight?: number;
}

/** Return round ticks about `gap` pixels apart, with enough digits for distinct labels. */
export function getTicks(scale: Scale, gap: number, format?: Props["format"]): Tick[] {
  const [from, to] = scale.range();
  const length = Math.abs(to - from);
  let count = Math.max(2, length / gap);
  while (scale.ticks(count).length < (length > gap * 1.5 ? 3 : 2) && count < 8) count++;
  const values = scale.ticks(count);
  const formatShort = format ?? formatValue;
  const isExact = format || values.every((value) => Number(value.toPrecision(3)) === value);
  const formatLabel = isExact ? formatShort : scale.tickFormat(count);
  return values.map((value) => [value, formatLabel(value)]);
}

/** Return the extra height for rotating `names`, or 0 if they fit horizontally in `width`. */
export function getRotatedHeight(names: string[], width: number): number {
  const maxWidth = getMaxWidth(names) * 0.92;
  return maxWidth > width / names.length ? Math.min(maxWidth, 110) * LABEL_ANGLE_SINE : 0;
}

/** Return the label's centre: the tick position, clamped so the label ends within the axis. */
function getLabelCenter([value, label]: Tick, scale: Scale): number {
  return Math.min(scale(value), scale.range()[1] + 14 - measureText(label) / 2);
}

/** Return the subset of `ticks` whose labels do not overlap. */
function dropOverlappingTicks(ticks: Tick[], scale: Scale): Tick[] {
  // Iterate from the right so that the "missing" tick, which cannot be inferred, is kept.
  let occupiedLeft = Number.POSITIVE_INFINITY;
  return ticks.toReversed().filter((tick) => {
    const halfWidth = measureText(tick[1]) / 2 + 3;
    if (getLabelCenter(tick, scale) + halfWidth > occupiedLeft) return false;
    occupiedLeft = getLabelCenter(tick, scale) - halfWidth;
    return true;
  });
}

export function AxisBottom({
  scale,
  span: [top, bottom],
  title = "",
  format,
  ticks,
  categorical,
  rotatedHeight = 0,
}: Props) {
  const store = useStore();
  const [left, right] = scale.range();
  const allTicks = ticks ?? getTicks(scale, 95, format);
  const labels = allTicks.map(([, label]) => label);
  // Category labels are truncated, since they cannot be interpolated. Numeric ones are dropped.
  const visibleTicks = categorical ? allTicks : dropOverlappingTicks(allTicks, scale);
  const maxLabelWidth =
    ticks && categorical ? (right - left) / ticks.length + 4 : Number.POSITIVE_INFINITY;
  // A long title extends to the left, below the other axis or the names.
  const titleText = fitName(store, title, right + 10);
  const titleCenter = Math.min((left + right) / 2, right + 10 - measureText(titleText) / 2);
  return (
    <g class="gsa-axis" text-anchor="middle">
      {visibleTicks.map(([value, label]) => (
        <g key={value} transform={`translate(${scale(value)},0)`}>
          <line y1={top} y2={bottom} class={value === 0 && !ticks ? "gsa-zero" : "gsa-grid"} />
          {rotatedHeight ? (
            <text
              text-anchor="end"
              transform={`translate(3,${bottom + 12}) rotate(-${LABEL_ANGLE})`}
            >
              {fitText(
                label,
                Math.min(rotatedHeight / LABEL_ANGLE_SINE / 0.92 + 1, scale(value) * 1.3),
                labels,
              )}
            </text>
          ) : (
            <text
              x={categorical ? 0 : getLabelCenter([value, label], scale) - scale(value)}
              y={bottom + 15}
            >
              {fitText(label, maxLabelWidth, labels)}
            </text>
          )}
        </g>
      ))}
      <text x={titleCenter} y={bottom + 32 + rotatedHeight}>
        {titleText}
      </text>
    </g>
  );
}

export function AxisLeft({ scale, span: [left, right], title = "", format, ticks }: Props) {
  const store = useStore();
  const [bottom, top] = scale.range();
  const allTicks = ticks ?? getTicks(scale, 48, format);
  const labels = allTicks.map(([, label]) => label);
  return (
    <g class="gsa-axis" text-anchor="end">
      {allTicks.map(([value, label]) => (
        <g key={value} transform={`translate(0,${scale(value)})`}>
          <line x1={left} x2={right} class={value === 0 && !ticks ? "gsa-zero" : "gsa-grid"} />
          <text x={left - 6} dy="0.32em">
            {fitText(label, left - 14, labels)}
          </text>
        </g>
      ))}
      <text transform={`translate(10,${(top + bottom) / 2}) rotate(-90)`} text-anchor="middle">
        {fitName(store, title, bottom - top + 40)}
      </text>
    </g>
  );
}
