/** Profile of a sensitivity index along the ordered inputs. */
import { quantileSorted } from "d3-array";
import type { Dataset, Indexers } from "../dataset";
import { readIndex } from "./indices";

export interface Profile {
  /** For each column, the index in the result of its input, group or range; -1 if none. */
  inputByColumn: Int32Array;
  /** Values indexed like the result's inputs. With replicates, these are the medians. */
  line: ArrayLike<number>;
  /** Bands from widest to narrowest: range and quartiles of replicates, or else the interval. */
  bands: [low: ArrayLike<number>, high: ArrayLike<number>][];
  replicateCount: number;
}

export function computeProfile(
  data: Dataset,
  index: string,
  pixelIndex: Indexers,
  columnCount: number,
  getColumns: (name: string) => number[],
): Profile {
  const names = data.getStrings("input");
  const inputByColumn = new Int32Array(columnCount).fill(-1);
  names.forEach((name, i) => {
    for (const j of getColumns(name)) inputByColumn[j] = i;
  });
  if (!data.has(`${index}_replicates`)) {
    const { value, low, high } = readIndex(data, index, pixelIndex);
    return {
      inputByColumn,
      line: value,
      bands: low === value ? [] : [[low, high]],
      replicateCount: 0,
    };
  }
  const values = data.getNumbers(`${index}_replicates`, pixelIndex);
  const replicateCount = values.length / names.length;
  const quantiles = [0, 0.25, 0.5, 0.75, 1].map(() => new Float64Array(names.length));
  names.forEach((_, i) => {
    const sorted = values.slice(i * replicateCount, (i + 1) * replicateCount).sort();
    const defined = Number.isNaN(sorted[replicateCount - 1])
      ? sorted.filter((x) => !Number.isNaN(x))
      : sorted;
    quantiles.forEach((quantile, q) => {
      quantile[i] = quantileSorted(defined as unknown as number[], q / 4) ?? NaN;
    });
  });
  const [minimum, lower, line, upper, maximum] = quantiles;
  return {
    inputByColumn,
    line,
    bands: [
      [minimum, maximum],
      [lower, upper],
    ],
    replicateCount,
  };
}

/** Return the non-empty column range at `pixel`. The ranges of all pixels cover the window. */
export function getPixelColumns(
  pixel: number,
  pixelCount: number,
  [from, to]: ColumnRange,
): ColumnRange {
  const getEdge = (pixelIndex: number) =>
    from + Math.floor((pixelIndex * (to - from)) / pixelCount);
  return [getEdge(pixel), Math.max(getEdge(pixel) + 1, getEdge(pixel + 1))];
}

/** A half-open range of column indices. */
export type ColumnRange = [from: number, to: number];

/** Return the maximal runs of consecutive columns within `window` that satisfy `isIncluded`. */
export function findRuns(
  [from, to]: ColumnRange,
  isIncluded: (j: number) => boolean,
): ColumnRange[] {
  const runs: ColumnRange[] = [];
  for (let j = from; j < to; j++) {
    if (!isIncluded(j)) continue;
    const lastRun = runs.at(-1);
    if (lastRun?.[1] === j) lastRun[1]++;
    else runs.push([j, j + 1]);
  }
  return runs;
}

const MIN_WINDOW_SIZE = 8;

/** Return a window of `size` columns around `center`, clamped to [0, `columnCount`]. */
export function centerWindow(center: number, size: number, columnCount: number): ColumnRange {
  const width = Math.round(Math.min(columnCount, Math.max(MIN_WINDOW_SIZE, size)));
  const from = Math.round(Math.max(0, Math.min(columnCount - width, center - width / 2)));
  return [from, from + width];
}

/** Parse input names or column indices in `text` into marks and unrecognized tokens. */
export function parseMarks(text: string, columnIndices: Map<string, number>) {
  const marks: [string, number][] = [];
  const unknown: string[] = [];
  const tokens = text.split(/[,;]/).map((token) => token.trim());
  for (const token of tokens.flatMap((entry) =>
    columnIndices.has(entry) ? [entry] : entry.split(/\s+/),
  )) {
    const position = columnIndices.get(token) ?? (/^\d+$/.test(token) ? Number(token) : NaN);
    if (position < columnIndices.size) marks.push([token, position]);
    else if (token) unknown.push(token);
  }
  return { marks, unknown };
}
