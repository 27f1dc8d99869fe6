/** Types of the state that the kernel publishes, built by `gsa_widgets/report/state.py`. */
import type { Dataset } from "./dataset";

/** An entry of the method registry. */
export interface Method {
  key: string;
  title: string;
  summary: string;
  sampleUnit: string;
  /** Default value of each option. */
  options: Record<string, unknown>;
}

/** State that is constant for the explorer's lifetime. */
export interface ExplorerMetadata {
  id: string;
  title: string;
  inputs: string[];
  methods: Method[];
  /** Source of outputs: the user's model, a surrogate fitted to data, or an external simulator. */
  source: "model" | "surrogate" | "files";
  hasData: boolean;
  /** Whether the inputs are a simulation's unknowns, and not a fitted predictor's features. */
  hasUncertainInputs: boolean;
}

export interface Group {
  name: string;
  /** Indices into `ExplorerMetadata.inputs`. */
  members: number[];
}

export interface Settings {
  /** Incremented by each edit that invalidates the results. */
  epoch: number;
  /** Inputs that belong to none of these groups are analysed individually. */
  groups: Group[];
  methods: string[];
  n: number;
  /** Target sample size of each method. */
  targetSizes: Record<string, number>;
  minSampleSize: number;
  /** The most model runs that the explorer may make, or null for no limit. */
  budget: number | null;
  options: Record<string, Record<string, unknown>>;
  sampling: string;
  seed: number;
  failed: string;
  /** The quantity of interest, or null for the model's raw outputs. */
  output: string | null;
  /** Whether the quantity of interest is the failure of a run. */
  explainsFailures: boolean;
  /** Descriptions of the edits that undo and redo would apply, or null. */
  undoLabel: string | null;
  redoLabel: string | null;
}

/** The settings that `store.editSettings` accepts. */
export type SettingsChanges = Partial<
  Pick<Settings, "methods" | "n" | "budget" | "options" | "sampling" | "seed" | "failed" | "output">
>;

export interface Cost {
  runCount: number;
  /** Null until the model has been timed. */
  seconds: number | null;
  /** False if `runCount` is an upper bound. */
  isExact?: boolean;
}

export interface Failure {
  method: string;
  message: string;
  traceback: string | null;
  /** The input row on which the model failed, as name-value pairs. */
  row: [string, string][] | null;
}

export interface Status {
  /**
   * "confirm": a long run awaits confirmation. "limit": the run would exceed the budget.
   * "missing": runs are needed but no model exists.
   */
  phase: "running" | "done" | "stopped" | "confirm" | "limit" | "failed" | "missing";
  /** Cost of the latest edit, and the number of its runs that are complete. */
  cost: Cost | null;
  completedRunCount: number;
  /** The explorer's model runs so far, probes included, which the budget limits. */
  usedRunCount: number;
  /** Whether the results preview a slow model's default analysis. */
  isPreview: boolean;
  /** Completed fraction of the work, in [0, 1]. */
  progress: number;
  method: string | null;
  elapsedSeconds: number;
  evaluationCount: number;
  runsPerSecond: number | null;
  device: string;
  /** Labels of the model's raw outputs. */
  outputs: string[];
  failures: Failure[];
  note: string | null;
}

export interface Result {
  method: string;
  epoch: number;
  /** Unique id of this result, used to deserialize it only once. */
  resultId: number;
  data: Dataset;
  /** Name of the primary index, the variable to rank by. */
  primaryIndex: string;
  /** Display title of each output, such as "P(Adelie)". */
  outputTitles: string[];
  /** Headline of each output, then of all outputs together if the result ranks those. */
  summary: string[];
  /** Notes on minor inputs, proxies and near duplicates, for each entry of `summary`. */
  findings: string[][];
  /** Index of the output to show until the user selects one. */
  defaultOutput: number;
  /** Whether to open on all outputs together. */
  isOverallDefault: boolean;
  notes: string[];
}

/** The user's display choices. The kernel keeps them, in `gsa_widgets.settings.ViewState`. */
export interface ViewState {
  output?: string;
  method?: string;
  index?: string;
  tab?: string;
  zoom?: [number, number];
  modes?: Record<string, string>;
  marks: [label: string, position: number][];
}

/** The published state by key, before deserialization. */
export interface PublishedState {
  metadata: ExplorerMetadata;
  settings: Settings;
  status: Status;
  results: Result[];
  selection: string[];
  view: ViewState;
}
