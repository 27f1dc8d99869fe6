import assert from "node:assert/strict";
import { test } from "node:test";
import { scaleLinear } from "d3-scale";
import { Dataset, type Variable } from "../dataset";
import { getTicks } from "../marks/Axis";
import { formatShare } from "../marks/format";
import { createInputScale } from "../marks/inputScale";
import { findNearest, getSwarmOffsets, placeLabels, separatePositions } from "../marks/layout";
import { getTracedNames } from "../marks/Traces";
import { createRankLookup, findDisagreement } from "../views/agreement";
import { getPairs, getSelectedPair, getVisibleInputs } from "../views/pairs";
import { centerWindow, computeProfile, getPixelColumns, parseMarks } from "../views/profile";
import { sortRows } from "../views/sorting";

const NAN = Number.NaN;

function createVariable(
  data: number[] | string[],
  dims = ["input"],
  shape = [data.length],
): Variable {
  const values =
    typeof data[0] === "string" ? (data as string[]) : Float64Array.from(data as number[]);
  return { dims, shape, attrs: {}, data: values };
}

function createLookup(values: number[], halfWidth: number, verdicts = values.map(() => "matters")) {
  const variables = {
    v: createVariable(values),
    v_low: createVariable(values.map((value) => value - halfWidth)),
    v_high: createVariable(values.map((value) => value + halfWidth)),
  };
  const coords = { input: createVariable([..."abc"]), verdict: createVariable(verdicts) };
  return createRankLookup({ data: new Dataset(variables, coords, {}), primaryIndex: "v" }, {});
}

test("findDisagreement reports only differences that exceed the intervals", () => {
  const baseline = createLookup([0.5, 0.4, 0.1], 0.01);
  assert.equal(findDisagreement([baseline("a"), createLookup([0.4, 0.5, 0.1], 0.01)("a")]), "rank");
  assert.equal(findDisagreement([baseline("a"), createLookup([0.4, 0.5, 0.1], 0.2)("a")]), "");
  const withNegligible = createLookup([0.5, 0.4, 0], 0.01, ["matters", "matters", "negligible"]);
  assert.equal(
    findDisagreement([baseline("c"), withNegligible("c"), baseline("other")]),
    "verdict",
  );
});

test("createRankLookup ranks by magnitude, gives ties equal ranks and omits NaN", () => {
  const signed = createLookup([0.2, -0.8, NAN], 0.01);
  assert.deepEqual([signed("b")?.rank, signed("a")?.share, signed("c")], [1, 0.25, undefined]);
  assert.equal(createLookup([1, 0, 0], 0)("c")?.rank, 2);
});

test("significant pairs sort first and determine the visible inputs", () => {
  const createMatrix = (ab: number, ac: number, bc: number) =>
    createVariable([NAN, ab, ac, ab, NAN, bc, ac, bc, NAN], ["input", "input_other"], [3, 3]);
  const variables = {
    S2: createMatrix(0.3, 0, 0.1),
    S2_low: createMatrix(-0.1, 0, 0.05),
    S2_high: createMatrix(1, 1, 1),
  };
  const pairs = getPairs(new Dataset(variables, { input: createVariable([..."abc"]) }, {}), {});
  assert.deepEqual(
    pairs.map(({ names, significant }) => `${names} ${significant}`),
    ["b,c true", "a,b false", "a,c false"],
  );
  assert.deepEqual(getVisibleInputs(pairs, [..."abc"], 2), ["b", "c"]);
  const selectPair = (selected: string) =>
    getSelectedPair([...selected], pairs, [..."abc"]).join("");
  assert.deepEqual(["", "c", "a", "bca"].map(selectPair), ["bc", "cb", "ab", "ca"]);
});

test("computeProfile returns replicate quartiles and maps a group to its columns", () => {
  const replicates = createVariable(
    [5, 1, 3, 2, 4, NAN, 8, 6, NAN, 7],
    ["input", "replicate"],
    [2, 5],
  );
  const data = new Dataset({ v_replicates: replicates }, { input: createVariable(["g", "x"]) }, {});
  const { inputByColumn, line, bands } = computeProfile(data, "v", {}, 4, (name) =>
    name === "g" ? [0, 3] : [1],
  );
  assert.deepEqual([...inputByColumn], [0, 1, -1, 0]);
  assert.deepEqual(Array.from(line), [3, 7]);
  assert.deepEqual(
    bands.flat().map((quantile) => Array.from(quantile)),
    [
      [1, 6],
      [5, 8],
      [2, 6.5],
      [4, 7.5],
    ],
  );
});

test("getPixelColumns covers every column at any zoom level", () => {
  for (const [pixels, from, to] of [
    [700, 0, 27205],
    [700, 13, 21],
    [333, 5, 340],
  ]) {
    const coveredColumns = new Set<number>();
    for (let pixel = 0; pixel < pixels; pixel++) {
      const [first, end] = getPixelColumns(pixel, pixels, [from, to]);
      for (let j = first; j < end; j++) coveredColumns.add(j);
    }
    assert.deepEqual([coveredColumns.size, Math.min(...coveredColumns)], [to - from, from]);
  }
});

test("centerWindow clamps the window to the column range", () => {
  assert.deepEqual(centerWindow(95, 40, 100), [60, 100]);
  assert.deepEqual(centerWindow(0, 1, 100), [0, 8]);
  assert.deepEqual(centerWindow(2, 500, 5), [0, 5]);
});

test("parseMarks resolves a token as a name before a column index", () => {
  const positions = new Map([
    ["my gene", 0],
    ["0", 1],
    ["c", 2],
  ]);
  assert.deepEqual(parseMarks("my gene, 0 2; 3,", positions), {
    marks: [
      ["my gene", 0],
      ["0", 1],
      ["2", 2],
    ],
    unknown: ["3"],
  });
});

test("sortRows puts blanks last in both directions and uses natural order", () => {
  const getCell = <T>(cell: T) => cell;
  assert.deepEqual(sortRows([NAN, -1, 2], getCell, true), [2, -1, NAN]);
  assert.deepEqual(sortRows([NAN, 2, -1], getCell, false), [-1, 2, NAN]);
  assert.deepEqual(sortRows(["x10", "", "x2"], getCell, false), ["x2", "x10", ""]);
});

test("label layout avoids overlaps and stays inside the frame", () => {
  const frame = { left: 0, top: 0, right: 100, bottom: 14 };
  const points = [95, 96].map((x) => ({ x, y: 7, width: 40 }));
  assert.deepEqual(placeLabels(points, frame), [[46, 7], null]);
  assert.deepEqual(separatePositions([99, 10, 98], 14, 100), [100, 10, 86]);
});

test("getSwarmOffsets respects maxOffset and findNearest respects maxDistance", () => {
  const offsets = getSwarmOffsets([...Array(50).fill(1), 80], 3, 10);
  assert.equal(new Set(offsets.slice(0, 50)).size, 50);
  assert.deepEqual([Math.max(...offsets.map(Math.abs)), Math.abs(offsets[50])], [10, 0]);
  const findIndex = (x: number) =>
    findNearest(
      3,
      (i) => [NAN, 10, 20][i],
      () => 0,
      [x, 0],
    );
  assert.deepEqual([16, 0, 99].map(findIndex), [2, 1, -1]);
});

test("close ticks have distinct labels and missing values have a separate tick", () => {
  const labels = getTicks(scaleLinear([1000.1, 1000.3], [0, 200]), 95).map(([, label]) => label);
  assert.deepEqual(labels, ["1,000.1", "1,000.2", "1,000.3"]);
  const x = { shape: [3], data: Float64Array.of(0, 10, NAN) };
  const axis = createInputScale(
    { name: "a", levels: null, ordered: true, scale: "linear", ticks: [], x },
    [0, 400],
  );
  assert.equal(axis.ticks.at(-1)?.[1], "missing");
  assert.ok(axis.getRowPixel(1) < axis.getRowPixel(2) && axis.getRowPixel(2) < 400);
  assert.deepEqual([0.436, 0.0123, NAN].map(formatShare), ["44%", "1.2%", "–"]);
});

test("getTracedNames includes a selected input that is not top-ranked", () => {
  assert.deepEqual(getTracedNames([..."abcd"], new Set("d"), 3), ["d", "a", "b"]);
});
