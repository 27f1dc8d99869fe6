import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { Dataset, type NdArray, type Variable } from "../dataset";
import { createJupyterHost, createStaticHost, type Model, type ReportState } from "../host";
import { deserialize } from "../serialization";

function createVariable(dims: string[], shape: number[], values: number[] | string[]): Variable {
  const data = typeof values[0] === "string" ? values : Float64Array.from(values as number[]);
  return { dims, shape, data: data as Variable["data"], attrs: {} };
}

const dims = ["input", "output"];
const data = new Dataset(
  {
    ST: createVariable(dims, [2, 2], [0.1, 0.2, 0.3, Number.NaN]),
    ST_low: createVariable(dims, [2, 2], [0, 0.1, 0.2, Number.NaN]),
    ST_high: createVariable(dims, [2, 2], [1, 1, 1, Number.NaN]),
  },
  {
    input: createVariable(["input"], [2], ["=1+1", "constructor"]),
    output: createVariable(["output"], [2], ["p", "q"]),
    verdict: createVariable(dims, [2, 2], ["matters", "negligible", "matters", "cannot tell yet"]),
  },
  {},
);

test("Dataset slices variables by dimension name", () => {
  assert.deepEqual([...data.getNumbers("ST", { output: 0 })], [0.1, 0.3]);
  assert.deepEqual([...data.getNumbers("ST", { input: 0, absent: 5 })], [0.1, 0.2]);
  assert.deepEqual(data.getStrings("verdict", { output: 1 }), ["negligible", "cannot tell yet"]);
  assert.equal(data.indexOf("input", "constructor"), 1);
  assert.ok(!data.has("constructor"));
});

test("Dataset substitutes overall variables on request, and does not list them", () => {
  const overall = createVariable(["input"], [2], [0.15, 0.3]);
  const series = new Dataset(
    { ...data.variables, ST_overall: overall, ST_overall_low: overall },
    { ...data.coords, verdict_overall: createVariable(["input"], [2], ["minor", "matters"]) },
    {},
  );
  const indexers = { output: 0, overall: 1 };
  assert.deepEqual(Object.keys(series.variables), Object.keys(data.variables));
  assert.deepEqual([...series.getNumbers("ST_low", indexers)], [0.15, 0.3]);
  assert.deepEqual([...series.getNumbers("ST", { output: 0 })], [0.1, 0.3]);
  assert.deepEqual(series.getStrings("verdict", indexers), ["minor", "matters"]);
  assert.deepEqual([...data.getNumbers("ST", indexers)], [0.1, 0.3]);
});

test("deserialize decodes arrays from unaligned views, buffer indices and base64", () => {
  const bytes = new Uint8Array(Float64Array.of(1.5, Number.NaN).buffer);
  const view = new DataView(Uint8Array.of(9, 9, 9, ...bytes).buffer, 3);
  for (const encoded of [view, 0, Buffer.from(bytes).toString("base64")]) {
    const array = deserialize<NdArray>({ $: "array", dtype: "f8", shape: [2], data: encoded }, [
      view,
    ]);
    assert.deepEqual([...array.data], [1.5, Number.NaN]);
  }
});

function createMockHost(context: TestContext) {
  context.mock.timers.enable({ apis: ["setInterval"] });
  const sent: { request: string; name: string; args: object }[] = [];
  const listeners: Record<string, (reply?: object) => void> = {};
  const traits: Record<string, unknown> = {
    selection: ["start"],
    _sequence: [0, 0],
    _status: { phase: "done" },
  };
  const model = {
    get: (key: string) => traits[key],
    on: (event: string, callback: () => void) => Object.assign(listeners, { [event]: callback }),
    send: (content: (typeof sent)[0]) => sent.push(content),
  };
  const setTrait = (key: string, value: unknown) => {
    traits[key] = value;
    listeners[`change:${key}`]();
  };
  const host = createJupyterHost(model as unknown as Model);
  return { host, sent, setTrait, deliverReply: listeners["msg:custom"] };
}

test("Jupyter host matches out-of-order replies to requests and rejects on error", async (context) => {
  const { host, sent, deliverReply } = createMockHost(context);
  const [first, second] = [host.sendRequest("a", {}), host.sendRequest("b", {})];
  deliverReply({ request: "another tab's", value: 0 });
  deliverReply({ request: sent[1].request, error: "No." });
  deliverReply({ request: sent[0].request, value: 7 });
  await assert.rejects(second, /No\./);
  assert.equal(await first, 7);
});

test("Jupyter host ignores the kernel's selection while selection requests are pending", async (context) => {
  const { host, sent, setTrait, deliverReply } = createMockHost(context);
  const observed: string[][] = [];
  host.watchState("selection", (names) => observed.push(names));
  const selections = ["a", "b"].map((name) => host.setState("selection", { names: [name] }));
  for (const [i, name] of ["a", "b"].entries()) {
    setTrait("selection", [name]);
    deliverReply({ request: sent[i].request });
    await selections[i];
  }
  assert.deepEqual(observed, [["start"], ["b"]]);
});

test("Jupyter host polls only after a state message is lost", (context) => {
  const { sent, setTrait } = createMockHost(context);
  setTrait("_sequence", [0, 1]);
  context.mock.timers.tick(10_000);
  assert.equal(sent.length, 0);
  setTrait("_sequence", [2, 3]);
  context.mock.timers.tick(10_000);
  assert.deepEqual(
    sent.map(({ name, args }) => [name, args]),
    [["poll", { sequence: 1 }]],
  );
});

test("static host returns embedded responses regardless of argument order", async () => {
  const responses = [{ name: "curve", args: { input: "a", output: 0 }, value: 3 }];
  const host = createStaticHost({ responses } as unknown as ReportState);
  assert.equal(await host.sendRequest("curve", { output: 0, input: "a" }), 3);
  await assert.rejects(host.sendRequest("curve", { output: 0, input: "b" }), /not in the report/);
});
