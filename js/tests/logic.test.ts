import assert from "node:assert/strict";
import { test } from "node:test";
import { createMatcher, listRows } from "../editor/rows";
import { assignSlots } from "../marks/colors";
import { createColumnFormatter, formatDuration, formatValue } from "../marks/format";
import { getRankOrder, getUnits } from "../ranking";

test("getRankOrder sorts by magnitude, is stable and puts NaN last", () => {
  assert.deepEqual([...getRankOrder([0.1, Number.NaN, -0.5, 0, 0.1])], [2, 0, 4, 3, 1]);
});

test("getUnits returns groups and ungrouped inputs in order of first appearance", () => {
  const units = getUnits(["a", "b", "c", "d"], [{ name: "g", members: [1, 3] }]);
  assert.deepEqual(
    units.map((unit) => unit.name),
    ["a", "g", "c"],
  );
});

test("assignSlots preserves colour slots when the ranking changes", () => {
  const first = assignSlots(["a", "b", "c"], new Map());
  const second = assignSlots(["new", "c", "a"], first);
  assert.deepEqual(Object.fromEntries(second), { new: 1, c: 2, a: 0 });
  assert.equal(assignSlots([..."abcdefghijk"], second).size, 8);
});

test("createMatcher ignores case and treats only * as a wildcard", () => {
  assert.ok(createMatcher("BILL*mm")("bill_length_mm"));
  assert.ok(!createMatcher("mm*bill")("bill_length_mm"));
  assert.ok(createMatcher("(a")("f(a)"));
  assert.ok(!createMatcher("a.c")("abc"));
});

test("listRows expands a collapsed group to show matching members", () => {
  const inputs = ["apple", "pear", "plum"];
  const units = getUnits(inputs, [{ name: "fruit", members: [0, 1] }]);
  const getRowNames = (search: string) =>
    listRows(
      inputs,
      units,
      (name) => name === "fruit",
      () => false,
      search,
    ).map((row) => row.name);
  assert.deepEqual(getRowNames(""), ["fruit", "plum"]);
  assert.deepEqual(getRowNames("pear"), ["fruit", "pear"]);
  assert.deepEqual(getRowNames("plum"), ["plum"]);
});

test("formatters round values and durations", () => {
  assert.deepEqual([0.55789, 1234.5, 0, 2e-7, Number.NaN].map(formatValue), [
    "0.558",
    "1,235",
    "0",
    "2e-7",
    "–",
  ]);
  assert.deepEqual([0.01, 2.54, 45, 600, 7200].map(formatDuration), [
    "under 0.1\u00a0s",
    "2.5\u00a0s",
    "45\u00a0s",
    "10\u00a0min",
    "2.0\u00a0h",
  ]);
  assert.deepEqual([0.504, 0.000975, -0.0001].map(createColumnFormatter(0.504)), [
    "0.504",
    "0.001",
    "0.000",
  ]);
  assert.deepEqual([1234.5, Number.NaN].map(createColumnFormatter(1234.5)), ["1,235", "–"]);
});
