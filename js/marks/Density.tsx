/** A two-dimensional histogram, built by `gsa_widgets/plotting/density.py`. */
import { max } from "d3-array";
import type { NdArray, NumericArray } from "../dataset";

export interface Density {
  edges: [x: NdArray<NumericArray>, y: NdArray<NumericArray>];
  /** Each cell's share of the rows, or 0 if it holds too few of them. */
  shares: NdArray<NumericArray>;
}

interface Props {
  density: Density;
  x(value: number): number;
  y(value: number): number;
  color: string;
  /** Draw circles whose area is the share, so that they can lie over another density. */
  circles?: boolean;
  /** The share that is drawn at full strength. */
  maxShare?: number;
}

export function DensityCells({
  density: { edges, shares },
  x,
  y,
  color,
  circles,
  maxShare,
}: Props) {
  const [xs, ys] = [Array.from(edges[0].data, (v) => x(v)), Array.from(edges[1].data, (v) => y(v))];
  const fullShare = maxShare ?? max(shares.data) ?? 1;
  return (
    <g class="gsa-density gsa-no-pointer" fill={color}>
      {Array.from(shares.data, (share, k) => {
        if (!share) return null;
        const [i, j] = [Math.floor(k / shares.shape[1]), k % shares.shape[1]];
        const [width, height] = [xs[i + 1] - xs[i], ys[j] - ys[j + 1]];
        return circles ? (
          <circle
            key={k}
            cx={xs[i] + width / 2}
            cy={ys[j + 1] + height / 2}
            r={Math.min(width, height, 30) * 0.42 * Math.sqrt(share / fullShare)}
          />
        ) : (
          <rect
            key={k}
            x={xs[i] + 0.5}
            y={ys[j + 1] + 0.5}
            width={Math.max(width - 1, 1)}
            height={Math.max(height - 1, 1)}
            fill-opacity={0.06 + (0.44 * share) / fullShare}
          />
        );
      })}
    </g>
  );
}
