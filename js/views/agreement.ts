/** Rank comparison between the results of several methods. */
import type { Indexers } from "../dataset";
import type { Result } from "../protocol";
import { getRankOrder } from "../ranking";
import { readIndex, readLabels } from "./indices";

export interface RankInfo {
  /** Index of the input in the result. */
  input: number;
  /** One-based rank; 1 is the most important. */
  rank: number;
  /** Magnitude of the primary index, relative to that of the top-ranked input. */
  share: number;
  verdict: string;
  /** Return the best and worst ranks that are consistent with the intervals. */
  getRankBounds(): [number, number];
}

/** Return a lookup of `RankInfo` by input name, undefined for absent inputs and NaN values. */
export function createRankLookup(
  { data, primaryIndex }: Pick<Result, "data" | "primaryIndex">,
  indexers: Indexers,
) {
  const { value, low, high } = readIndex(data, primaryIndex, indexers);
  const order = getRankOrder(value);
  const rank = new Uint32Array(order.length);
  order.forEach((i, position) => {
    const previous = order[position - 1];
    rank[i] = Math.abs(value[i]) === Math.abs(value[previous]) ? rank[previous] : position + 1;
  });
  const verdicts = readLabels(data, "verdict", indexers);
  const getMinMagnitude = (i: number) => Math.max(low[i], -high[i], 0);
  const getMaxMagnitude = (i: number) => Math.max(high[i], -low[i]);
  const boundsCache = new Map<number, [number, number]>();
  const computeRankBounds = (i: number): [number, number] => {
    let [above, below] = [0, 0];
    for (let j = 0; j < value.length; j++) {
      if (getMinMagnitude(j) > getMaxMagnitude(i)) above++;
      else if (getMaxMagnitude(j) < getMinMagnitude(i)) below++;
    }
    return [above + 1, value.length - below];
  };
  return (name: string): RankInfo | undefined => {
    const input = data.indexOf("input", name);
    if (input < 0 || Number.isNaN(value[input])) return undefined;
    return {
      input,
      rank: rank[input],
      share: Math.abs(value[input] / value[order[0]]) || 0,
      verdict: verdicts[input] ?? "",
      getRankBounds: () =>
        boundsCache.get(input) ??
        (boundsCache.set(input, computeRankBounds(input)).get(input) as [number, number]),
    };
  };
}

/** Return how the methods disagree on one input beyond their intervals, or "" if they agree. */
export function findDisagreement(cells: (RankInfo | undefined)[]): "" | "verdict" | "rank" {
  const definedCells = cells.filter((cell) => cell !== undefined);
  const hasVerdict = (verdict: string) => definedCells.some((cell) => cell.verdict === verdict);
  if (hasVerdict("matters") && hasVerdict("negligible")) return "verdict";
  if (!hasVerdict("matters")) return "";
  const rankBounds = definedCells.map((cell) => cell.getRankBounds());
  const areDisjoint =
    Math.max(...rankBounds.map(([best]) => best)) >
    Math.min(...rankBounds.map(([, worst]) => worst));
  return areDisjoint ? "rank" : "";
}
