/** Second-order indices as a list of pairs. */
import type { Dataset, Indexers } from "../dataset";
import { readIndex } from "./indices";

export interface Pair {
  /** Input names, in the order of the result's `input` coordinate. */
  names: [string, string];
  value: number;
  low: number;
  high: number;
  /** Whether the interval is above zero and `value` exceeds `MIN_SIGNIFICANT_INDEX`. */
  significant: boolean;
}

const MIN_SIGNIFICANT_INDEX = 1e-3;

/** Return all pairs with a non-NaN index: significant pairs first, then by descending value. */
export function getPairs(data: Dataset, indexers: Indexers): Pair[] {
  const names = data.getStrings("input");
  const { value, low, high } = readIndex(data, "S2", indexers);
  const pairs: Pair[] = [];
  names.forEach((first, i) => {
    for (let j = i + 1; j < names.length; j++) {
      const k = i * names.length + j;
      if (Number.isNaN(value[k])) continue;
      const significant = !(low[k] <= 0) && value[k] > MIN_SIGNIFICANT_INDEX;
      pairs.push({
        names: [first, names[j]],
        value: value[k],
        low: low[k],
        high: high[k],
        significant,
      });
    }
  });
  return pairs.sort((a, b) => Number(b.significant) - Number(a.significant) || b.value - a.value);
}

/** Return up to `maxCount` inputs in rank order, preferring those in significant pairs. */
export function getVisibleInputs(pairs: Pair[], ranking: string[], maxCount: number): string[] {
  const pairedNames = pairs.filter((pair) => pair.significant).flatMap((pair) => pair.names);
  const visibleNames = new Set([...new Set([...pairedNames, ...ranking])].slice(0, maxCount));
  return ranking.filter((name) => visibleNames.has(name));
}

/** Return the last two of `selected`, completed from the strongest matching pair. */
export function getSelectedPair(selected: string[], pairs: Pair[], ranking: string[]): string[] {
  const lastSelected = selected.slice(-2);
  const strongestPair = pairs.find(
    ({ names, significant }) => significant && lastSelected.every((x) => names.includes(x)),
  );
  return [...new Set([...lastSelected, ...(strongestPair?.names ?? ranking.slice(0, 2))])].slice(
    0,
    2,
  );
}
