/** Scales, ticks and labels for the values of an input or of a series: numbers or times. */
import { scaleLinear, scaleLog } from "d3-scale";
import { utcTicks } from "d3-time";
import { getTicks, type Scale, type Tick } from "./Axis";
import {
  createRangeFormatter,
  formatTime,
  formatTimeTicks,
  formatValue,
  ungroupDigits,
} from "./format";

/** A time is in milliseconds since 1970, and is displayed without a change of time zone. */
export type ScaleKind = "linear" | "log" | "time";

export function createValueScale(kind: ScaleKind, domain: number[], range: number[]): Scale {
  return kind === "log" ? scaleLog(domain, range) : scaleLinear(domain, range);
}

/** Return round ticks about `gap` pixels apart. */
export function getValueTicks(kind: ScaleKind, scale: Scale, gap: number): Tick[] {
  const [[low, high], [from, to]] = [scale.domain(), scale.range()];
  const count = Math.max(3, Math.abs(to - from) / gap);
  if (kind === "time") {
    const times = utcTicks(new Date(low), new Date(high), count).map(Number);
    return formatTimeTicks(times).map((label, i) => [times[i], label]);
  }
  const ticks =
    kind === "log"
      ? scale
          .ticks(count)
          .filter(scale.tickFormat(count))
          .map((value): Tick => [value, formatValue(value)])
      : getTicks(scale, gap);
  return ticks.map(([value, label]) => [value, high < 1e4 ? ungroupDigits(label) : label]);
}

export function createValueFormatter(kind: ScaleKind, domain: number[]): (value: number) => string {
  if (kind === "time") return (time) => formatTime(time, domain[1] - domain[0]);
  const format = kind === "log" ? formatValue : createRangeFormatter(domain);
  return (value) => ungroupDigits(format(value));
}

/** Return the positions of `labels` if they are increasing numbers or ISO 8601 times. */
export function parsePositions(labels: string[]): [ScaleKind, number[]] | undefined {
  const parseTime = (label: string) => {
    const match = /^(\d{4}-\d\d(?:-\d\d)?)(?:[ T]([\d:.]+)(Z|[-+][\d:]+)?)?$/.exec(label);
    return match ? Date.parse(`${match[1]}T${match[2] ?? "00:00"}Z`) : NaN;
  };
  const candidates: [ScaleKind, number[]][] = [
    ["linear", labels.map(Number)],
    ["time", labels.map(parseTime)],
  ];
  return candidates.find(([, values]) =>
    values.every((value, k) => Number.isFinite(value) && !(value <= values[k - 1])),
  );
}
