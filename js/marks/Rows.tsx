/** Components for charts with one row per input. */
import type { ComponentChildren } from "preact";
import { type TooltipData, useStore } from "../store";
import { getLinkedProps } from "./linked";
import { fitName, getMaxWidth } from "./text";

/** Return the width of the label column for `names` in a chart of `width` pixels. */
export function getLabelWidth(names: string[], width: number): number {
  return Math.min(width * 0.34, getMaxWidth(names) + 18);
}

interface Props {
  name: string;
  /** Vertical centre of the row, in pixels. */
  y: number;
  height: number;
  /** Width of the label column, from `getLabelWidth`. */
  left: number;
  width: number;
  getTooltip(): TooltipData["rows"];
  value?: number;
  children?: ComponentChildren;
}

/** An input's label and its marks (`children`), which are centred on y = 0. */
export function InputRow({ name, y, height, left, width, getTooltip, value, children }: Props) {
  const store = useStore();
  return (
    <g
      transform={`translate(0,${y})`}
      {...getLinkedProps(store, name, getTooltip)}
      data-value={value}
    >
      <rect class="gsa-highlight" x={1} y={-height / 2} width={width - 2} height={height} rx={4} />
      <text x={left - 10} dy="0.32em" text-anchor="end">
        {fitName(store, name, left - 14)}
      </text>
      {children}
    </g>
  );
}
