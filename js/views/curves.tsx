/** Response types of the "effects" query, and the component that draws its curves. */
import { type Signal, signal } from "@preact/signals";
import { area, curveMonotoneX, line } from "d3-shape";
import { useEffect } from "preact/hooks";
import type { NdArray, NumericArray } from "../dataset";
import type { Density } from "../marks/Density";
import type { InputValues } from "../marks/inputScale";
import { type Store, useStore } from "../store";
import { type CostedQuery, useCostedQuery } from "./queries";

/** The model's own curve (accumulated local effects), or the mean output of the rows. */
export type EffectKind = "ale" | "marginal";

/** One input's curve. `x` holds the positions of its points. */
export interface Effect extends InputValues {
  /** Shape (4, points): position, output, lower bound and upper bound. */
  curve: NdArray<NumericArray>;
  /** Description of the effect's direction. */
  direction: string;
  /** The direction of the other kind of curve, if it contradicts `direction`. */
  otherDirection: string | null;
}

/** Median and histogram of the output per input slice. The last entry covers all rows. */
export interface SliceDistribution {
  labels: string[];
  medians: number[];
  histograms: NdArray<NumericArray>;
}

export interface Effects {
  output: number;
  kind: EffectKind;
  /** Whether both kinds estimate the same curve, because the rows' inputs are independent. */
  isIndependent: boolean;
  /** Sampled rows, with `x` in the order of `inputs`. Absent if they do not follow the curves. */
  rows?: { x: NdArray<NumericArray>[]; y: NdArray<NumericArray> };
  /** With `rows`, in the order of `inputs`. Null for an input with many levels. */
  distributions?: (SliceDistribution | null)[];
  /** In place of `rows` and `distributions`, in a report that omits the rows. */
  densities?: Density[];
  range: [number, number];
  mean: number;
  inputs: Effect[];
}

export const MORE_ROWS_PROMPT: [string, string] = [
  "The runs so far hold too few random rows to draw this.",
  "Sample more rows",
];

export const MORE_STEPS_PROMPT: [string, string] = [
  "The runs so far hold too few rows that differ in one input alone.",
  "Measure the curves",
];

/** The latest default response, so that one view's confirmed runs also serve the others. */
const sharedResponses = new WeakMap<Store, Signal<{ key: string; value: Effects } | undefined>>();

/** Query the effects of `names` (default: top-ranked inputs) on the output. Null disables it. */
export function useEffects(
  names: string[] | null | undefined,
  autoRun: boolean,
  kind: EffectKind = "ale",
): CostedQuery<Effects> {
  const store = useStore();
  const output = store.outputIndex.value;
  const query = useCostedQuery<Effects>(
    "effects",
    names === null ? null : { output, names, kind },
    autoRun,
  );
  const isCurrent = query.value?.output === output && query.value.kind === kind;
  const value = isCurrent ? query.value : undefined;
  const shared = sharedResponses.get(store) ?? signal(undefined);
  sharedResponses.set(store, shared);
  const resultIds = store.results.value.map((result) => result.resultId);
  const isShared = names === undefined && kind === "ale";
  const key = `${output} ${store.settings.value.epoch} ${resultIds}`;
  useEffect(() => {
    if (isShared && value && !query.loading) shared.value = { key, value };
  }, [value, query.loading]);
  if (isShared && query.cost && shared.value?.key === key) {
    return { ...query, cost: undefined, value: shared.value.value };
  }
  return { ...query, value };
}

export interface Point {
  x: number;
  mean: number;
  low: number;
  high: number;
}

export function getCurvePoints({ curve: { shape, data } }: Effect): Point[] {
  const n = shape[1];
  return Array.from({ length: n }, (_, i) => ({
    x: data[i],
    mean: data[n + i],
    low: data[2 * n + i],
    high: data[3 * n + i],
  }));
}

/** Return `effect` without its missing values, for small charts. */
export function reduceToCurve(effect: Effect): Effect {
  if (effect.levels) return effect;
  const points = getCurvePoints(effect).filter((point) => !Number.isNaN(point.x));
  const keys = ["x", "mean", "low", "high"] as const;
  const data = Float64Array.from(keys.flatMap((key) => points.map((point) => point[key])));
  const x = { shape: [points.length], data: data.subarray(0, points.length) };
  const ticks = effect.ticks.filter(
    ([value]) => value >= x.data[0] && value <= x.data[points.length - 1],
  );
  return { ...effect, x, ticks, curve: { shape: [4, points.length], data } };
}

/** Return a sentence that describes the effect's direction on `output`. */
export function describeEffect({ name, direction, levels }: Effect, output: string): string {
  if (direction === "unclear") return `It is unclear how ${output} follows ${name}`;
  if (levels?.length === 2 && ["rises", "falls"].includes(direction)) {
    return `${output} is higher where ${name} is ${levels[direction === "rises" ? 1 : 0]}`;
  }
  const highest = /^highest: (.*)/s.exec(direction);
  if (highest) return `${output} is highest where ${name} is ${highest[1]}`;
  if (direction.startsWith("flat")) return `On average, ${output} does not follow ${name}`;
  if (direction.endsWith("missing")) return `${output} differs where ${name} is missing`;
  return `As ${name} grows, ${output} ${direction}`;
}

/** Return the sentence that says how the other kind of curve differs, or "" if it agrees. */
export function describeDisagreement(effect: Effect, kind: EffectKind): string {
  if (!effect.otherDirection) return "";
  const [own, marginal] =
    kind === "ale"
      ? [effect.direction, effect.otherDirection]
      : [effect.otherDirection, effect.direction];
  return `The two curves disagree. The model's own: ${own}. Marginal: ${marginal}.`;
}

interface Props {
  effect: Effect;
  x(value: number): number;
  y(value: number): number;
  color: string;
  /** Draw a thinner line and omit the interval. */
  small?: boolean;
}

/** The mean output against an input: a line, with dots for levels and missing values. */
export function Curve({ effect, x, y, color, small }: Props) {
  const points = getCurvePoints(effect);
  const isMissing = (point: Point) =>
    Number.isNaN(point.x) || (point === points.at(-1) && effect.levels?.at(-1) === "missing");
  const linePoints = effect.ordered ? points.filter((point) => !isMissing(point)) : [];
  const dotPoints = effect.levels ? points : points.filter(isMissing);
  const getX = (point: Point) => x(point.x);
  const path = line(getX, (point) => y(point.mean)).curve(curveMonotoneX)(linePoints) ?? "";
  const band = area<Point>(getX)
    .y0((point) => y(point.low))
    .y1((point) => y(point.high))
    .defined((point) => Number.isFinite(point.low))
    .curve(curveMonotoneX);
  return (
    <g class="gsa-no-pointer">
      {!small && !effect.levels && (
        <path d={band(linePoints) ?? ""} fill={color} fill-opacity={0.3} />
      )}
      {!small && (
        <path class="gsa-line gsa-outline" d={path} stroke-width={4} stroke-opacity={0.6} />
      )}
      <path class="gsa-line" d={path} stroke={color} stroke-width={small ? 1.7 : 2.4} />
      {dotPoints.map((point) => (
        <g key={point.x} transform={`translate(${getX(point)},0)`}>
          {!small && Number.isFinite(point.low) && (
            <line y1={y(point.low)} y2={y(point.high)} stroke={color} stroke-width={2} />
          )}
          <circle
            class={small ? "" : "gsa-outline"}
            cy={y(point.mean)}
            r={small ? 2 : 5}
            fill={color}
          />
        </g>
      ))}
    </g>
  );
}
