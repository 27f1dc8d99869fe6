import { bisectCenter } from "d3-array";
import { scaleLinear } from "d3-scale";
import type { ComponentChildren } from "preact";
import { AxisBottom, type Tick } from "../marks/Axis";
import { getRectProps } from "../marks/Brush";
import { getPointer } from "../marks/Chart";
import type { Box } from "../marks/layout";
import { clearHover, showTooltip } from "../marks/linked";
import { fitText, getMaxWidth } from "../marks/text";
import { getValueTicks, parsePositions } from "../marks/valueAxis";
import type { Store, TooltipData } from "../store";

/** Return each output's x in a series, and the axis, on which a click selects an output. */
export function createOutputAxis(
  store: Store,
  frame: Box,
  getTooltip: (output: number) => TooltipData["rows"],
): [(output: number) => number, ComponentChildren] {
  const [labels, { left, right, top, bottom }] = [store.outputs.value, frame];
  const [kind, positions] = parsePositions(labels) ?? [undefined, [...labels.keys()]];
  const x = scaleLinear([positions[0], positions[labels.length - 1]], [left, right]);
  const labelWidth = Math.min(120, getMaxWidth([labels[0], labels[labels.length - 1]]) + 36);
  const areIntegers = positions.every(Number.isInteger);
  const ticks = getValueTicks(kind ?? "linear", x, kind ? 90 : labelWidth * 1.4)
    .filter(([value]) => !areIntegers || Number.isInteger(value))
    .map(([value, text]): Tick => [value, kind ? text : fitText(labels[value], 120, labels)]);
  const getOutputAt = (event: MouseEvent) =>
    bisectCenter(positions, x.invert(getPointer(event)[0]));
  const cursorX = x(positions[store.outputIndex.value]);
  return [
    (k) => x(positions[k]),
    <>
      <AxisBottom scale={x} span={[top, bottom]} title="output" ticks={ticks} />
      <path class="gsa-cursor" d={`M${cursorX},${top}V${bottom}m-4,5l4,-5l4,5z`} />
      {/* biome-ignore lint/a11y/noStaticElementInteractions: OutputPicker provides keyboard access */}
      <rect
        class="gsa-brush-area"
        {...getRectProps(frame)}
        onClick={(event) => {
          store.outputLabel.value = labels[getOutputAt(event)];
        }}
        onPointerMove={(event) => {
          const k = getOutputAt(event);
          showTooltip(store, event, store.primary.value?.outputTitles[k] ?? "", getTooltip(k));
        }}
        onPointerLeave={() => clearHover(store)}
      />
    </>,
  ];
}
