/** The response of the "beeswarm" query, built by `gsa_widgets/plotting/beeswarm.py`. */
import { Dataset, type NdArray, type NumericArray } from "../dataset";

export interface SwarmResponse {
  inputs: string[];
  /** Shape (outputs, inputs, dots). Without `rows`, a dot is a mean and belongs to no row. */
  values: NdArray<NumericArray>;
  /** A fraction of the input's range, an index into its `levels`, or NaN. */
  colors: NdArray<NumericArray>;
  levels: Record<string, string[]>;
  rows?: { positions: NdArray<NumericArray>; titles: string[]; predictions: NdArray<NumericArray> };
}

/** Label the arrays of `response`, as the variables "shap_values", "color" and "prediction". */
export function toDataset({ inputs, values, colors, rows }: SwarmResponse): Dataset {
  const labelAxes = (array: NdArray, ...dims: string[]) => ({ ...array, dims, attrs: {} });
  const variables = {
    shap_values: labelAxes(values, "output", "input", "row"),
    color: labelAxes(colors, "output", "input", "row"),
    ...(rows && { prediction: labelAxes(rows.predictions, "output", "row") }),
  };
  const input = labelAxes({ shape: [inputs.length], data: inputs }, "input");
  return new Dataset(variables, { input }, {});
}
