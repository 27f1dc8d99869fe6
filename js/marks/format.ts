/** Formatting of numbers and times. */
import { format } from "d3-format";

export const formatCount = format(",d");

const MAX_DIGITS = 12;

/** Format `value` to `digitCount` significant digits, with an exponent outside [1e-4, 1e6). */
function formatDigits(value: number, digitCount: number): string {
  if (!Number.isFinite(value)) return "–";
  const magnitude = Math.abs(value);
  if (magnitude === 0) return "0";
  const integerDigitCount = Math.floor(Math.log10(magnitude)) + 1;
  if (magnitude < 1e-4 || (magnitude >= 1e6 && digitCount < integerDigitCount))
    return format(`.${digitCount - 1}~e`)(value);
  return format(`,.${Math.max(digitCount, integerDigitCount)}~r`)(value);
}

/** Format `value` to three significant digits, or to a whole number if it has more. */
export function formatValue(value: number): string {
  return formatDigits(value, 3);
}

/** Return a formatter with enough digits to resolve a hundredth of the range on show. */
export function createRangeFormatter([low, high]: number[]): (value: number) => string {
  const getExponent = (value: number) => Math.floor(Math.log10(Math.abs(value)));
  const spanExponent = getExponent(high - low);
  if (!Number.isFinite(spanExponent)) return formatValue;
  return (value) =>
    formatDigits(value, Math.min(MAX_DIGITS, 3 + Math.max(0, getExponent(value) - spanExponent)));
}

/** Remove the separator from a four-digit number, so that a year reads as one. */
export function ungroupDigits(text: string): string {
  return text.replace(/^(\D?\d),(\d{3})(?!,)/, "$1$2");
}

/** Format a label that is a number without its rounding error, and return any other as it is. */
export function formatLabel(label: string): string {
  return /^-?\d*\.\d{13,}(e[-+]?\d+)?$/.test(label)
    ? String(Number(Number(label).toPrecision(MAX_DIGITS)))
    : label;
}

/** The smallest span, in milliseconds, for which each length of an ISO 8601 text suffices. */
const TIME_PRECISIONS = [
  [864e5 * 30, 10],
  [36e5, 16],
  [6e4, 19],
  [0, 23],
];

/** Format milliseconds since 1970 with the fields that a range of `span` milliseconds needs. */
export function formatTime(time: number, span: number): string {
  const [, length] = TIME_PRECISIONS.find(([minSpan]) => span >= minSpan) ?? [0, 23];
  return new Date(time).toISOString().slice(0, length).replace("T", " ");
}

/** Format round `times` without the trailing fields that are at their start in all of them. */
export function formatTimeTicks(times: number[]): string[] {
  const texts = times.map((time) => formatTime(time, 0));
  const isRedundantFrom = (length: number) =>
    texts.every((text) => text.slice(length) === "0000-01-01 00:00:00.000".slice(length));
  const length = [4, 7, 10, 16, 19].find(isRedundantFrom) ?? 23;
  // Within a day, only the first tick repeats the date.
  const hasNewDate = (i: number) => texts[i].slice(0, 10) !== texts[i - 1]?.slice(0, 10);
  return texts.map((text, i) => text.slice(length > 10 && !hasNewDate(i) ? 11 : 0, length));
}

/** Return a fixed-decimal formatter that gives `maxMagnitude` three significant digits. */
export function createColumnFormatter(maxMagnitude: number): (value: number) => string {
  if (!(maxMagnitude >= 1e-3 && maxMagnitude < 1e6)) return formatValue;
  const formatFixed = format(`,.${Math.max(0, 2 - Math.floor(Math.log10(maxMagnitude)))}f`);
  return (value) => (Number.isFinite(value) ? formatFixed(value) : "–");
}

/** Format a variance share as a percentage. */
export function formatShare(share: number): string {
  if (!Number.isFinite(share)) return "–";
  return format(Math.abs(share) < 0.0995 ? ".1~%" : ",.0%")(share);
}

/** Format `seconds` with a non-breaking space between the number and the unit. */
export function formatDuration(seconds: number): string {
  return formatSeconds(seconds).replace(/ (?=\w+$)/, "\u00a0");
}

function formatSeconds(seconds: number): string {
  if (seconds < 0.1) return "under 0.1 s";
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${(seconds / 3600).toFixed(1)} h`;
  return `${formatCount(Math.round(seconds / 86400))} days`;
}

/** Format `count` with the inflected `noun`: "1 run", "2,048 runs". */
export function formatPlural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}
