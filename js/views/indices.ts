/** Accessors and formatters for the sensitivity indices of a result. */
import type { Dataset, Indexers, NumericArray } from "../dataset";
import { formatShare, formatValue } from "../marks/format";
import type { Group, Result } from "../protocol";
import type { Store } from "../store";

/** Variables along `input` that are diagnostics, not sensitivity indices. */
const DIAGNOSTIC_VARIABLES = new Set(["noise_floor", "unexplained"]);
const SYMBOLS: Record<string, string> = { mu_star: "μ*", mu: "μ", sigma: "σ", nu: "ν", delta: "δ" };

export interface IndexEstimate {
  value: NumericArray;
  /** The same array as `value` if the index has no interval. */
  low: NumericArray;
  high: NumericArray;
}

/** Replace infinite `bounds`, which very small samples produce, with NaN to keep scales finite. */
function maskInfinite(bounds: NumericArray): NumericArray {
  const isInfinite = (bound: number) => Math.abs(bound) === Infinity;
  return bounds.some(isInfinite)
    ? bounds.map((bound) => (isInfinite(bound) ? NaN : bound))
    : bounds;
}

export function readIndex(data: Dataset, name: string, indexers: Indexers): IndexEstimate {
  const value = data.getNumbers(name, indexers);
  const readBound = (suffix: string) =>
    data.has(`${name}_${suffix}`)
      ? maskInfinite(data.getNumbers(`${name}_${suffix}`, indexers))
      : value;
  return { value, low: readBound("low"), high: readBound("high") };
}

/** Return the names of the indices with one value per input, the primary index first. */
export function getIndexNames({
  data,
  primaryIndex,
}: Pick<Result, "data" | "primaryIndex">): string[] {
  const otherNames = Object.entries(data.variables)
    .filter(([, { dims, attrs }]) => attrs.long_name && /^input(,output)?$/.test(`${dims}`))
    .map(([name]) => name)
    .filter((name) => name !== primaryIndex && !DIAGNOSTIC_VARIABLES.has(name));
  return [primaryIndex, ...otherNames];
}

export function getFormatter(data: Dataset, index: string): (value: number) => string {
  return data.isVarianceShare(index) ? formatShare : formatValue;
}

export function getSymbol(index: string): string {
  return SYMBOLS[index] ?? index;
}

/** Return the label of `index`, followed by its symbol. */
export function getIndexTitle(data: Dataset, index: string): string {
  const label = data.getLabel(index);
  const prefix =
    data.isVarianceShare(index) && !label.includes("variance") ? "share of variance, " : "";
  return `${prefix}${label}${label.includes(index) ? "" : ` (${getSymbol(index)})`}`;
}

export function formatEstimate(index: IndexEstimate, i: number, format = formatValue): string {
  const { value, low, high } = index;
  const hasInterval = low !== value && Number.isFinite(low[i] + high[i]);
  return format(value[i]) + (hasInterval ? ` (${format(low[i])} to ${format(high[i])})` : "");
}

/** Return the string coordinate `name`, such as "verdict", or [] if `data` lacks it. */
export function readLabels(data: Dataset, name: string, indexers: Indexers): string[] {
  return data.has(name) ? data.getStrings(name, indexers) : [];
}

export function getOutputTitle(store: Store): string {
  return store.primary.value?.outputTitles[store.outputIndex.value] ?? "output";
}

const columnOrderCache = new WeakMap<Group[], number[]>();
const columnIndexCache = new WeakMap<string[], Map<string, number>>();

/** Return a cached map from input name to column index. */
export function getColumnIndices(inputs: string[]): Map<string, number> {
  if (!columnIndexCache.has(inputs))
    columnIndexCache.set(inputs, new Map(inputs.map((x, j) => [x, j])));
  return columnIndexCache.get(inputs) as Map<string, number>;
}

/** Return the column indices of `name`, which is an input, a group or a screened range. */
export function getColumns(store: Store, name: string, data = store.primary.value?.data): number[] {
  const group = store.groups.value.get(name);
  if (group) return group.members;
  const column = getColumnIndices(store.metadata.value.inputs).get(name);
  if (column !== undefined) return [column];
  const i = data?.has("first") ? data.indexOf("input", name) : -1;
  if (!data || i < 0) return [];
  // A range is a run of the columns in the order of their groups, which can be scattered.
  const units = store.units.value;
  const order = columnOrderCache.get(units) ?? units.flatMap(({ members }) => members);
  columnOrderCache.set(units, order);
  const start = order.indexOf(data.getNumbers("first")[i]);
  return order.slice(start, start + data.getNumbers("columns")[i]);
}
