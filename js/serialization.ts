/** Deserialization of the values encoded by `gsa_widgets/report/serialization.py`. */
import { Dataset, type NdArray, type NumericArray, type Variable } from "./dataset";

const ARRAY_TYPES = { f8: Float64Array, f4: Float32Array, i4: Int32Array, u1: Uint8Array };

/** Bytes as a DataView (traits), an index into a message's buffers, or base64 (reports). */
type EncodedBytes = DataView | number | string;

type TaggedValue =
  | { $: "array"; dtype: keyof typeof ARRAY_TYPES; shape: number[]; data: EncodedBytes }
  | { $: "text"; shape: number[]; levels: unknown; codes?: unknown }
  | { $: "lines"; text: string }
  | { $: "bytes"; data: EncodedBytes }
  | { $: "entries"; entries: [string, unknown][] }
  | { $: "dataset"; variables: unknown; coords: unknown; attrs: unknown };

/** Copy `bytes`, because a view into a message may be misaligned for a typed array. */
function copyBytes(bytes: EncodedBytes, buffers: DataView[]): ArrayBuffer {
  if (typeof bytes === "string") {
    const text = atob(bytes);
    const copy = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) copy[i] = text.charCodeAt(i);
    return copy.buffer;
  }
  const view = typeof bytes === "number" ? buffers[bytes] : bytes;
  return view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength) as ArrayBuffer;
}

/** Decode tagged values in `serialized` into `NdArray`, `Dataset` and `Uint8Array` objects. */
export function deserialize<T>(serialized: unknown, buffers: DataView[] = []): T {
  const decodeValue = (value: unknown): unknown => {
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(decodeValue);
    const node = value as TaggedValue;
    switch (node.$) {
      case "array":
        return {
          shape: node.shape,
          data: new ARRAY_TYPES[node.dtype](copyBytes(node.data, buffers)),
        };
      case "text": {
        const codes = node.codes && (decodeValue(node.codes) as NdArray<NumericArray>).data;
        const levels = decodeValue(node.levels) as string[];
        const data = codes ? Array.from(codes as NumericArray, (i) => levels[i]) : levels;
        return { shape: node.shape, data };
      }
      case "lines":
        return node.text.split("\n");
      case "bytes":
        return new Uint8Array(copyBytes(node.data, buffers));
      case "entries":
        return Object.fromEntries(node.entries.map(([key, item]) => [key, decodeValue(item)]));
      case "dataset":
        return new Dataset(
          decodeVariables(node.variables),
          decodeVariables(node.coords),
          decodeValue(node.attrs) as Dataset["attrs"],
        );
      default:
        return Object.fromEntries(
          Object.entries(value).map(([key, item]) => [key, decodeValue(item)]),
        );
    }
  };
  const decodeVariables = (value: unknown): Record<string, Variable> => {
    const decoded = decodeValue(value) as Record<string, Variable & { values: NdArray }>;
    return Object.fromEntries(
      Object.entries(decoded).map(([name, { dims, attrs, values }]) => [
        name,
        { dims, attrs, ...values },
      ]),
    );
  };
  return decodeValue(serialized) as T;
}
