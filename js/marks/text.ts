/** Text measurement and truncation for charts. */
import type { Store } from "../store";
import { abbreviateName, findDifferences } from "./names";

const MAX_CACHED_LABELS = 5000;
const MIN_NAME_WIDTH = 90;
const NO_NAMES: string[] = [];

/** Charts render on each hover, and an abbreviation takes a measurement per character. */
const labelCache = new Map<string, string>();
let measureContext: OffscreenCanvasRenderingContext2D | undefined;

/** Return the pixel width of `text` in the chart font, slightly overestimated. */
export function measureText(text: string): number {
  if (!measureContext) {
    measureContext = new OffscreenCanvas(1, 1).getContext(
      "2d",
    ) as OffscreenCanvasRenderingContext2D;
    measureContext.font = "12.2px system-ui, sans-serif";
  }
  return measureContext.measureText(text).width;
}

export function getMaxWidth(texts: string[]): number {
  return Math.ceil(Math.max(0, ...texts.map(measureText)));
}

/** Abbreviate `text` to `maxWidth` pixels, keeping what distinguishes it from `peerLists`. */
export function fitText(text: string, maxWidth: number, ...peerLists: string[][]): string {
  if (measureText(text) <= maxWidth) return text;
  const differences = peerLists.flatMap((peers) => findDifferences(text, peers));
  const key = `${maxWidth} ${differences} ${text}`;
  if (labelCache.size > MAX_CACHED_LABELS) labelCache.clear();
  if (!labelCache.has(key)) {
    const fits = (candidate: string) => measureText(candidate) <= maxWidth;
    labelCache.set(key, abbreviateName(text, fits, differences));
  }
  return labelCache.get(key) as string;
}

/** Abbreviate the name of an input, a group or an output, so that it differs from the others. */
export function fitName(store: Store, name: string, maxWidth: number): string {
  const outputTitles = store.primary.value?.outputTitles ?? NO_NAMES;
  return fitText(name, maxWidth, store.metadata.value.inputs, store.ranking.value, outputTitles);
}

/** Fit `text` to `maxWidth` pixels by abbreviating first the `names` in it. */
export function fitSentence(store: Store, text: string, names: string[], maxWidth: number): string {
  const abbreviateNames = (sentence: string, name: string) => {
    const nameWidth = measureText(name) - (measureText(sentence) - maxWidth);
    return sentence.replace(name, () => fitName(store, name, Math.max(nameWidth, MIN_NAME_WIDTH)));
  };
  const longestFirst = names.toSorted((a, b) => b.length - a.length);
  return fitText(longestFirst.reduce(abbreviateNames, text), maxWidth + 1);
}
