/** Axis scale for an input's values (numbers, dates or levels), with a slot for missing values. */
import { extent } from "d3-array";
import { scaleLinear } from "d3-scale";
import type { NdArray, NumericArray } from "../dataset";
import type { Scale, Tick } from "./Axis";
import { getJitter } from "./layout";
import { createValueFormatter, createValueScale, getValueTicks, type ScaleKind } from "./valueAxis";

/** One input's values in a sample of rows, as sent by `gsa_widgets/plotting/axes.py`. */
export interface InputValues {
  name: string;
  /** Category labels. If not null, `x` contains indices into this array. */
  levels: string[] | null;
  ordered: boolean;
  scale: ScaleKind;
  /** Tick labels for encoded values, such as durations. */
  ticks: Tick[];
  /** NaN where the value is missing. */
  x: NdArray<NumericArray>;
}

export interface InputScale {
  scale: Scale;
  ticks: Tick[];
  /** Return the text for a curve's point at `value`. */
  formatPosition(value: number): string;
  /** Return the pixel position of `value`. */
  getPixel(value: number): number;
  /** Return the pixel position of row `i`, jittered if its value is a level or missing. */
  getRowPixel(i: number): number;
}

export function createInputScale(
  input: InputValues,
  range: [number, number],
  axisIndex = 0,
): InputScale {
  const { levels, x } = input;
  if (levels) {
    const scale = scaleLinear([-0.5, levels.length - 0.5], range);
    const getRowPixel = (i: number) => scale(x.data[i] + 0.6 * getJitter(i, axisIndex));
    const ticks = levels.map((label, i): Tick => [i, label]);
    return { scale, ticks, formatPosition: (i) => levels[i], getPixel: scale, getRowPixel };
  }
  const [low = 0, high = 1] = extent(x.data);
  // Margins are fractions of the range as it is drawn.
  const getValueAt = createValueScale(
    input.scale,
    [low, high > low ? high : low + 1],
    [0, 1],
  ).invert;
  const hasMissing = x.data.some(Number.isNaN);
  const missingGap = (axisIndex ? 16 : 40) / Math.max(Math.abs(range[1] - range[0]) - 64, 80);
  const missingValue = getValueAt(1 + missingGap);
  const domain = [-0.02, hasMissing ? 1 + 1.5 * missingGap : 1.02].map(getValueAt);
  const scale = createValueScale(input.scale, domain, range);
  const candidateTicks = input.ticks.length
    ? input.ticks
    : getValueTicks(input.scale, scale, axisIndex ? 48 : 85);
  const ticks = candidateTicks.filter(([value]) => !hasMissing || value <= getValueAt(0.97));
  const format = createValueFormatter(input.scale, [low, high]);
  const formatPosition = (value: number) =>
    Number.isNaN(value) ? "missing" : input.ticks.length ? "here" : `about ${format(value)}`;
  if (hasMissing) ticks.push([missingValue, "missing"]);
  const getPixel = (value: number) => scale(Number.isNaN(value) ? missingValue : value);
  const getRowPixel = (i: number) =>
    getPixel(x.data[i]) +
    (Number.isNaN(x.data[i]) ? (axisIndex ? 8 : 20) * getJitter(i, axisIndex) : 0);
  return { scale, ticks, formatPosition, getPixel, getRowPixel };
}
