/** Layout algorithms that prevent marks from overlapping. */

export interface Box {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

const LINE_HEIGHT = 13;

/** Return each label's left edge and vertical centre, or null if it has no free position. */
export function placeLabels(
  points: { x: number; y: number; width: number }[],
  frame: Box,
): ([x: number, y: number] | null)[] {
  const occupiedBoxes = points.map(({ x, y }) => ({
    left: x - 5,
    right: x + 5,
    top: y - 5,
    bottom: y + 5,
  }));
  const isFree = (box: Box) =>
    box.left >= frame.left &&
    box.right <= frame.right &&
    box.top >= frame.top &&
    box.bottom <= frame.bottom &&
    !occupiedBoxes.some(
      (other) =>
        box.left < other.right &&
        other.left < box.right &&
        box.top < other.bottom &&
        other.top < box.bottom,
    );
  return points.map(({ x, y, width }) => {
    const box = [0, -LINE_HEIGHT, LINE_HEIGHT]
      .flatMap((dy) =>
        [x + 9, x - 9 - width, x - width / 2].map((left) => ({
          left,
          right: left + width,
          top: y + dy - LINE_HEIGHT / 2,
          bottom: y + dy + LINE_HEIGHT / 2,
        })),
      )
      .find(isFree);
    if (!box) return null;
    occupiedBoxes.push(box);
    return [box.left, box.top + LINE_HEIGHT / 2];
  });
}

/** Shift `positions`, preserving order, to be at least `gap` apart and at most `bottom`. */
export function separatePositions(positions: number[], gap: number, bottom: number): number[] {
  const order = [...positions.keys()].sort((a, b) => positions[a] - positions[b]);
  const separated = [...positions];
  order.forEach((i, rank) => {
    if (rank) separated[i] = Math.max(separated[i], separated[order[rank - 1]] + gap);
  });
  order.forEach((i, rank) => {
    separated[i] = Math.min(separated[i], bottom - (order.length - 1 - rank) * gap);
  });
  return separated;
}

/** Return beeswarm offsets within ±`maxOffset` that stack the `positions` in each bin. */
export function getSwarmOffsets(
  positions: ArrayLike<number>,
  binSize: number,
  maxOffset: number,
): Float64Array {
  const binCounts = new Map<number, number>();
  const layers = Float64Array.from(positions, (position) => {
    const bin = Math.round(position / binSize);
    const count = binCounts.get(bin) ?? 0;
    binCounts.set(bin, count + 1);
    return Math.ceil(count / 2) * (count % 2 ? 1 : -1);
  });
  const step = Math.min(binSize, (2 * maxOffset) / Math.max(1, ...binCounts.values()));
  return layers.map((layer) => layer * step);
}

/** Return a deterministic jitter in [-0.5, 0.5) for point `i`. */
export function getJitter(i: number, axisIndex = 0): number {
  return ((i * (axisIndex ? 0.5698403 : 0.7548777)) % 1) - 0.5;
}

/** Return the index of the point nearest to (x, y) within `maxDistance` pixels, or -1. */
export function findNearest(
  count: number,
  getX: (i: number) => number,
  getY: (i: number) => number,
  [x, y]: [number, number],
  maxDistance = 14,
): number {
  let [nearestIndex, minSquared] = [-1, maxDistance ** 2];
  for (let i = 0; i < count; i++) {
    const squared = (getX(i) - x) ** 2 + (getY(i) - y) ** 2;
    if (squared < minSquared) [nearestIndex, minSquared] = [i, squared];
  }
  return nearestIndex;
}
