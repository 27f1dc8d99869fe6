/** State of one explorer, shared by all of its views. */
import { computed, type ReadonlySignal, signal } from "@preact/signals";
import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Indexers } from "./dataset";
import type { Host, RequestArgs } from "./host";
import { assignSlots, getSlotColor } from "./marks/colors";
import type {
  ExplorerMetadata,
  Group,
  Method,
  Result,
  Settings,
  SettingsChanges,
  Status,
  ViewState,
} from "./protocol";
import { getUnits, rankInputs } from "./ranking";
import { deserialize } from "./serialization";

const KERNEL_TIMEOUT_MS = 500;
/** The value of `outputLabel` that selects all outputs together. */
export const OVERALL_OUTPUT = "overall";

export interface TooltipData {
  /** Viewport coordinates, as in a pointer event. */
  x: number;
  y: number;
  title: string;
  rows: [label: string, value: string][];
}

export class Store {
  readonly isLive: boolean;
  readonly metadata: ReadonlySignal<ExplorerMetadata>;
  readonly settings: ReadonlySignal<Settings>;
  readonly status: ReadonlySignal<Status>;
  /** The latest result of each method, primary method first. Results may be stale. */
  readonly results = signal<Result[]>([]);
  /** Selected input and group names. Modify with `setSelection` or `selectInput`. */
  readonly selection = signal<ReadonlySet<string>>(new Set());
  readonly hovered = signal<string | null>(null);
  readonly tooltip = signal<TooltipData | null>(null);
  readonly isDark = signal(false);
  /** Id of the view in the upper pane, or null until the user selects one. */
  readonly viewId = signal<string | null>(null);
  /** Key of the primary result's method, or null until the user selects one. */
  readonly methodKey = signal<string | null>(null);
  /** Label of the displayed output, or null until the user selects one. */
  readonly outputLabel = signal<string | null>(null);
  /** Name of the displayed index, or null for each result's primary index. */
  readonly indexName = signal<string | null>(null);
  /** The range of columns in the Position view, or null for all. */
  readonly zoom = signal<[number, number] | null>(null);
  /** Number of inputs per page in a view. */
  readonly pageSize = signal(10);
  /** Current mode of each multi-mode view, keyed by view id. */
  readonly viewModes = signal<Record<string, string>>({});
  /** User-defined marks on the input axis, as label and column index. */
  readonly marks = signal<ViewState["marks"]>([]);
  /** The open dialog. */
  readonly dialog = signal<ComponentChildren>(null);
  /** Error message of the latest rejected action. */
  readonly actionError = signal<string | null>(null);
  /** Number of edits awaiting a reply. */
  readonly pendingEditCount = signal(0);
  /** Whether requests are blocked by an executing cell. */
  readonly kernelBusy = signal(false);
  private isPinging = false;

  /** Groups and ungrouped inputs, in the order of the results' `input` coordinate. */
  readonly units = computed<Group[]>(() =>
    getUnits(this.metadata.value.inputs, this.settings.value.groups),
  );
  readonly groups = computed(
    () => new Map(this.settings.value.groups.map((group) => [group.name, group])),
  );
  /** The result displayed in the summary and the ranking. */
  readonly primary = computed<Result | undefined>(
    () => this.getResult(this.methodKey.value ?? "") ?? this.results.value[0],
  );
  readonly outputs = computed(() => this.primary.value?.data.getStrings("output") ?? []);
  /** Whether the views that can do so show all outputs together. */
  readonly isOverall = computed(() => {
    const [primary, label] = [this.primary.value, this.outputLabel.value as string];
    if (!primary?.data.hasOverallRanking() || this.outputs.value.includes(label)) return false;
    return label === OVERALL_OUTPUT || primary.isOverallDefault;
  });
  /** Index of the output in views of a single one: the user's selection, else the default. */
  readonly outputIndex = computed(() => {
    const selectedIndex = this.outputs.value.indexOf(this.outputLabel.value as string);
    return selectedIndex >= 0 ? selectedIndex : (this.primary.value?.defaultOutput ?? 0);
  });
  /** Indexers that select the displayed output in `Dataset.getNumbers`. */
  readonly indexers = computed<Indexers>(() => ({
    output: this.outputIndex.value,
    overall: Number(this.isOverall.value),
  }));
  /** Input names of the primary result, by descending importance. */
  readonly ranking = computed<string[]>(() => {
    const primary = this.primary.value;
    return primary ? rankInputs(primary.data, primary.primaryIndex, this.indexers.value) : [];
  });

  private previousSlots = new Map<string, number>();
  private readonly colorSlots = computed(() => {
    // If the palette is large enough, each column has a fixed slot, independent of results.
    const { inputs } = this.metadata.value;
    const columnSlots = assignSlots(inputs, new Map());
    if (columnSlots.size === inputs.length) {
      for (const { name, members } of this.groups.value.values()) columnSlots.set(name, members[0]);
      return columnSlots;
    }
    this.previousSlots = assignSlots(this.ranking.value, this.previousSlots);
    return this.previousSlots;
  });

  constructor(readonly host: Host) {
    this.isLive = host.isLive;
    this.metadata = this.createStateSignal("metadata");
    this.settings = this.createStateSignal("settings");
    this.status = this.createStateSignal("status");
    host.watchState("results", (serialized) => {
      const previousResults = this.results.peek();
      this.results.value = serialized.map(
        (item) =>
          previousResults.find(
            ({ resultId, epoch }) => resultId === item.resultId && epoch === item.epoch,
          ) ?? deserialize<Result>(item),
      );
    });
    host.watchState("selection", (names) => {
      const currentSelection = this.selection.peek();
      if (
        names.length !== currentSelection.size ||
        !names.every((name) => currentSelection.has(name))
      )
        this.selection.value = new Set(names);
    });
  }

  private createStateSignal<T>(stateKey: "metadata" | "settings" | "status"): ReadonlySignal<T> {
    const state = signal(undefined as T);
    this.host.watchState(stateKey, (serialized) => {
      state.value = deserialize<T>(serialized);
    });
    return state;
  }

  getResult(method: string): Result | undefined {
    return this.results.value.find((result) => result.method === method);
  }

  /** Return the headline and the notes of `result` for the displayed output. */
  getSummary(result: Result): { headline: string; notes: string[] } {
    const isOverall = this.isOverall.value && result.data.hasOverallRanking();
    const k = Math.min(this.outputIndex.value, result.outputTitles.length - 1);
    const entry = isOverall ? result.outputTitles.length : k;
    const scope = `Directions, and views of a single output, are those of ${result.outputTitles[k]}.`;
    const notes = [...result.findings[entry], ...result.notes, ...(isOverall ? [scope] : [])];
    return { headline: result.summary[entry], notes };
  }

  getMethod(key: string): Method {
    return this.metadata.value.methods.find((method) => method.key === key) as Method;
  }

  /** Return whether `result` predates the latest edit, or its kernel is gone. */
  isStale(result: Result): boolean {
    return result.epoch !== this.settings.value.epoch || !this.host.isConnected.value;
  }

  /** Return the hex colour of input `name` in all views, or grey if it has no colour slot. */
  getColor(name: string): string {
    return getSlotColor(this.colorSlots.value.get(name), this.isDark.value);
  }

  setMode(viewId: string, mode: string): void {
    this.viewModes.value = { ...this.viewModes.value, [viewId]: mode };
  }

  setSelection(names: Iterable<string>): void {
    this.selection.value = new Set(names);
    this.host.setState("selection", { names: [...this.selection.value] });
  }

  /** Select only `name` (or deselect it), or toggle it if Ctrl, Cmd or Shift is in `modifiers`. */
  selectInput(
    name: string,
    modifiers: { ctrlKey?: boolean; metaKey?: boolean; shiftKey?: boolean } = {},
  ) {
    const selected = new Set(this.selection.value);
    if (modifiers.ctrlKey || modifiers.metaKey || modifiers.shiftKey) {
      if (!selected.delete(name)) selected.add(name);
      this.setSelection(selected);
    } else this.setSelection(selected.size === 1 && selected.has(name) ? [] : [name]);
  }

  /** Send the query or action `name` to the host (kernel or report). */
  sendRequest<T>(name: string, args: RequestArgs = {}, buffers?: ArrayBuffer[]): Promise<T> {
    const timer = setTimeout(() => this.pingKernel(), KERNEL_TIMEOUT_MS);
    return this.host.sendRequest<T>(name, args, buffers).finally(() => clearTimeout(timer));
  }

  /** Distinguish a slow request from a busy kernel, which does not reply to a ping either. */
  private async pingKernel(): Promise<void> {
    if (this.isPinging) return;
    this.isPinging = true;
    const timer = setTimeout(() => {
      this.kernelBusy.value = true;
    }, KERNEL_TIMEOUT_MS);
    await this.host.sendRequest("ping", {}).catch(() => {});
    clearTimeout(timer);
    this.isPinging = this.kernelBusy.value = false;
  }

  /** Run kernel action `name` and return whether it succeeded. Errors go to `actionError`. */
  async runAction(name: string, args: RequestArgs = {}): Promise<boolean> {
    this.actionError.value = null;
    this.pendingEditCount.value++;
    try {
      await this.sendRequest(name, args);
      return true;
    } catch (error) {
      this.actionError.value = (error as Error).message;
      return false;
    } finally {
      this.pendingEditCount.value--;
    }
  }

  /** Apply `changes` to the settings as one undo step. */
  editSettings(changes: SettingsChanges): Promise<boolean> {
    return this.runAction("set_settings", changes);
  }

  /** Bisect group `name` if it is large, otherwise ungroup it. Triggered by a double click. */
  splitGroup(name: string): void {
    if (this.isLive && this.groups.value.has(name)) this.runAction("split", { names: [name] });
  }
}

export const StoreContext = createContext(undefined as unknown as Store);

export function useStore(): Store {
  return useContext(StoreContext);
}
