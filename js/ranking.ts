/** Ranking of inputs. */
import type { Dataset, Indexers } from "./dataset";
import type { Group } from "./protocol";

/** Return the indices of `values` by descending magnitude. The sort is stable, with NaN last. */
export function getRankOrder(values: ArrayLike<number>): Uint32Array {
  const magnitudes = Float64Array.from(values, (value) =>
    Number.isNaN(value) ? -1 : Math.abs(value),
  );
  return Uint32Array.from(magnitudes.keys()).sort((a, b) => magnitudes[b] - magnitudes[a] || a - b);
}

export function rankNames(names: string[], values: ArrayLike<number>): string[] {
  return Array.from(getRankOrder(values), (i) => names[i]);
}

/** Return the input names of `data` by descending magnitude of `indexName`. */
export function rankInputs(data: Dataset, indexName: string, indexers: Indexers): string[] {
  return rankNames(data.getStrings("input"), data.getNumbers(indexName, indexers));
}

/** Return the groups and ungrouped inputs, in order of first appearance in `inputs`. */
export function getUnits(inputs: string[], groups: Group[]): Group[] {
  const groupByColumn = new Array<Group | undefined>(inputs.length);
  for (const group of groups) for (const member of group.members) groupByColumn[member] = group;
  return [...new Set(inputs.map((name, j) => groupByColumn[j] ?? { name, members: [j] }))];
}
