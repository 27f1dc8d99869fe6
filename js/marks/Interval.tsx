/** A horizontal error bar between the pixel positions `low` and `high`. */
export function Interval({ low, high, y }: { low: number; high: number; y: number }) {
  if (!Number.isFinite(low + high)) return null;
  return <path class="gsa-interval" d={`M${low},${y - 3}v6m0,-3H${high}m0,-3v6`} />;
}
