/** Browser-side representations of NumPy arrays and xarray Datasets. */

export type NumericArray = Float64Array | Float32Array | Int32Array | Uint8Array;

/** An array in row-major order. Booleans are stored as 0 and 1, dates and objects as strings. */
export interface NdArray<Data = NumericArray | string[]> {
  shape: number[];
  data: Data;
}

export interface Variable extends NdArray {
  dims: string[];
  attrs: Record<string, unknown>;
}

/**
 * An index per dimension, such as `{ output: 2 }`. Dimensions a variable lacks are ignored. With
 * `overall: 1`, a variable that has a value for all outputs together gives that instead.
 */
export type Indexers = Record<string, number>;

/** Matches "ST_overall" and "ST_overall_low", which are the overall forms of "ST" and "ST_low". */
const OVERALL_PATTERN = /_overall(?=(_low|_high)?$)/;

export class Dataset {
  private labelIndices = new Map<string, Map<string, number>>();
  /** The overall variables and coordinates, by the name of their per-output form. */
  private overall = new Map<string, Variable>();
  readonly variables: Record<string, Variable>;
  readonly coords: Record<string, Variable>;

  constructor(
    variables: Record<string, Variable>,
    coords: Record<string, Variable>,
    readonly attrs: Record<string, unknown>,
  ) {
    [this.variables, this.coords] = [variables, coords].map((fields) => {
      const entries = Object.entries(fields);
      for (const [name, variable] of entries)
        if (OVERALL_PATTERN.test(name))
          this.overall.set(name.replace(OVERALL_PATTERN, ""), variable);
      return Object.fromEntries(entries.filter(([name]) => !OVERALL_PATTERN.test(name)));
    });
  }

  /** Return whether the inputs have verdicts for all outputs together. */
  hasOverallRanking(): boolean {
    return this.overall.has("verdict");
  }

  has(name: string): boolean {
    return Object.hasOwn(this.variables, name) || Object.hasOwn(this.coords, name);
  }

  getVariable(name: string): Variable {
    if (!this.has(name)) throw new Error(`The result has no variable "${name}".`);
    return this.variables[name] ?? this.coords[name];
  }

  /** Return the `long_name` attribute of variable `name`, or `name` if it has none. */
  getLabel(name: string): string {
    return (this.getVariable(name).attrs.long_name as string | undefined) ?? name;
  }

  /** Return whether variable `name` is a fraction of the output variance. */
  isVarianceShare(name: string): boolean {
    return this.variables[name]?.attrs.isVarianceShare === true;
  }

  /** Return variable or coordinate `name` at `indexers`, flattened over its other dimensions. */
  getNumbers(name: string, indexers: Indexers = {}): NumericArray {
    return this.sliceByName(name, indexers) as NumericArray;
  }

  /** Like `getNumbers`, with the values converted to strings. */
  getStrings(name: string, indexers: Indexers = {}): string[] {
    const values = this.sliceByName(name, indexers);
    return Array.isArray(values) ? values : Array.from(values, String);
  }

  private sliceByName(name: string, indexers: Indexers): NumericArray | string[] {
    const overall = indexers.overall && this.hasOverallRanking() && this.overall.get(name);
    return sliceVariable(overall || this.getVariable(name), indexers);
  }

  /** Return the index of `label` along `dim`, or -1 if it is absent. */
  indexOf(dim: string, label: string): number {
    let indexByLabel = this.labelIndices.get(dim);
    if (!indexByLabel) {
      indexByLabel = new Map(this.getStrings(dim).map((text, i) => [text, i]));
      this.labelIndices.set(dim, indexByLabel);
    }
    return indexByLabel.get(label) ?? -1;
  }
}

function sliceVariable(
  { dims, shape, data }: Variable,
  indexers: Indexers,
): NumericArray | string[] {
  if (!dims.some((dim) => dim in indexers)) return data;
  let offsets = [0];
  dims.forEach((dim, axis) => {
    const size = shape[axis];
    const nextOffsets: number[] = [];
    for (const offset of offsets) {
      if (dim in indexers) nextOffsets.push(offset * size + Math.min(indexers[dim], size - 1));
      else for (let i = 0; i < size; i++) nextOffsets.push(offset * size + i);
    }
    offsets = nextOffsets;
  });
  if (Array.isArray(data)) return offsets.map((offset) => data[offset]);
  return Float64Array.from(offsets, (offset) => data[offset]);
}
