import assert from "node:assert/strict";
import { test } from "node:test";
import { createRangeFormatter, formatLabel } from "../marks/format";
import { abbreviateName, findDifferences } from "../marks/names";
import {
  createValueFormatter,
  createValueScale,
  getValueTicks,
  parsePositions,
  type ScaleKind,
} from "../marks/valueAxis";
import { findRuns } from "../views/profile";

function abbreviateAll(names: string[], maxLength: number): string[] {
  const fits = (text: string) => [...text].length <= maxLength;
  return names.map((name) => abbreviateName(name, fits, findDifferences(name, names)));
}

function getTickLabels(kind: ScaleKind, domain: number[]): string[] {
  return getValueTicks(kind, createValueScale(kind, domain, [0, 400]), 100).map(([, text]) => text);
}

test("an abbreviation keeps the word that differs, and then both ends", () => {
  const names = ["north", "south"].map(
    (x) => `soil_moisture_sensor_at_${x}_field_daily_mean_value`,
  );
  assert.deepEqual(abbreviateAll(names, 19), ["soil_m…north…_value", "soil_m…south…_value"]);
  assert.deepEqual(abbreviateAll(["temperature_sensor_17"], 11), ["tempe…or_17"]);
  assert.deepEqual(abbreviateAll(["🐧🐧🐧🐧🐧"], 3), ["🐧…🐧"]);
});

test("abbreviations of names that differ in two places, or without words, are distinct", () => {
  const padding = "x".repeat(20);
  const names = Array.from(
    { length: 300 },
    (_, k) => `${padding}${k % 30}${padding}${Math.floor(k / 30)}${padding}`,
  );
  assert.equal(new Set(abbreviateAll(names, 14)).size, names.length);
});

test("digits follow the range on show", () => {
  assert.deepEqual([1013.2468, 0.5].map(createRangeFormatter([1012, 1014])), ["1,013.25", "0.5"]);
  assert.equal(createRangeFormatter([0, 5e6])(2345678), "2.35e+6");
  assert.equal(createRangeFormatter([2e6, 2e6 + 500])(2000123.4), "2,000,123");
  assert.equal(createValueFormatter("linear", [1900, 2020])(2013.2), "2013");
  assert.deepEqual(getTickLabels("linear", [1999, 2021]), ["2000", "2005", "2010", "2015", "2020"]);
  assert.deepEqual([`${0.1 + 0.2}`, "007"].map(formatLabel), ["0.3", "007"]);
});

test("logarithmic and time axes have round ticks", () => {
  assert.deepEqual(getTickLabels("log", [1e-3, 10]), ["0.001", "0.01", "0.1", "1", "10"]);
  const getTimeLabels = (...ends: string[]) => getTickLabels("time", ends.map(Date.parse));
  assert.deepEqual(getTimeLabels("2020-11-17", "2021-08-03"), ["2021-01", "2021-04", "2021-07"]);
  assert.deepEqual(getTimeLabels("2021-03-01T05:00Z", "2021-03-01T20:00Z").slice(0, 2), [
    "2021-03-01 06:00",
    "09:00",
  ]);
});

test("only increasing numbers and times have positions", () => {
  assert.deepEqual(parsePositions(["0.1", "96"]), ["linear", [0.1, 96]]);
  assert.deepEqual(parsePositions(["1970-01-02", "1970-01-02 01:00:00"]), ["time", [864e5, 9e7]]);
  assert.deepEqual(
    [
      ["2", "1"],
      ["a 1", "a 2"],
    ].map(parsePositions),
    [undefined, undefined],
  );
});

test("findRuns splits a scattered group", () => {
  assert.deepEqual(
    findRuns([0, 8], (j) => [0, 1, 7].includes(j)),
    [
      [0, 2],
      [7, 8],
    ],
  );
});
