/** Colour palettes, as hex strings so that canvases and exported charts can use them. */
import { scaleLinear } from "d3-scale";

// The Okabe-Ito colour-blind-safe palette, with violet and Tol's olive for yellow and black.
const LIGHT_PALETTE = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#7560cf",
  "#999933",
];
const DARK_PALETTE = [
  "#3d9bdc",
  "#f0b030",
  "#22b98d",
  "#dd92bb",
  "#9bd6f7",
  "#ee7a2b",
  "#9488e8",
  "#bbbb55",
];

export function getSlotColor(slot: number | undefined, isDark: boolean): string {
  if (slot === undefined) return isDark ? "#7b8591" : "#9aa4b0";
  return (isDark ? DARK_PALETTE : LIGHT_PALETTE)[slot];
}

/** Assign colour slots to the top-ranked names, preserving their slots in `previousSlots`. */
export function assignSlots(
  ranking: string[],
  previousSlots: Map<string, number>,
): Map<string, number> {
  const topNames = ranking.slice(0, LIGHT_PALETTE.length);
  const usedSlots = new Set(topNames.map((name) => previousSlots.get(name)));
  const freeSlots = [...LIGHT_PALETTE.keys()].filter((slot) => !usedSlots.has(slot));
  return new Map(
    topNames.map((name) => [name, previousSlots.get(name) ?? (freeSlots.shift() as number)]),
  );
}

function createColorScale(...colors: string[]): (fraction: number) => string {
  const stops = colors.map((_, i) => i / (colors.length - 1));
  return scaleLinear(stops, colors).clamp(true);
}

/** Return a single-hue sequential colour scale on [0, 1]. */
export function createSequentialScale(isDark: boolean) {
  return isDark
    ? createColorScale("#1a2027", "#23679f", "#a5d8ff")
    : createColorScale("#f1f5f9", "#6fb0dc", "#08467d");
}

/** Viridis-like colour scale for output values, with monotonic lightness. */
export const outputColorScale = createColorScale(
  "#440154",
  "#3b528b",
  "#21918c",
  "#5ec962",
  "#fde725",
);

/** Return a diverging colour scale for input values and for signed contributions. */
export function createDivergingScale(isDark: boolean) {
  return isDark
    ? createColorScale("#4aa8f0", "#9c8fb0", "#ff7a45")
    : createColorScale("#1673c4", "#a08cb8", "#e04a12");
}

/** Return the colour for marks that do not represent a specific input. */
export function getAccentColor(isDark: boolean): string {
  return getSlotColor(0, isDark);
}
