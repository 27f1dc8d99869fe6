/** State sources: a Jupyter kernel, or the state embedded in a report. */
import { type ReadonlySignal, signal } from "@preact/signals";
import { Connection } from "./connection";
import type { PublishedState, Result } from "./protocol";
import { deserialize } from "./serialization";

export type RequestArgs = Record<string, unknown>;

/** The request that sets each state that the front end can write. */
const SETTERS = { selection: "select", view: "set_view" };
type WritableKey = keyof typeof SETTERS;

export interface Host {
  /** False in a report, which supports neither edits nor computation. */
  isLive: boolean;
  /** False once the kernel has restarted or stopped. */
  isConnected: ReadonlySignal<boolean>;
  /** Call `callback` with the value of `stateKey`, immediately and on each change. */
  watchState<K extends keyof PublishedState>(
    stateKey: K,
    callback: (serialized: PublishedState[K]) => void,
  ): void;
  setState(stateKey: WritableKey, args: RequestArgs): void;
  /** Rejects with the kernel's error message if the request fails. */
  sendRequest<T>(name: string, args: RequestArgs, buffers?: ArrayBuffer[]): Promise<T>;
  dispose(): void;
}

/** The subset of anywidget's model interface that the host uses. */
export interface Model {
  get(key: string): unknown;
  on(event: string, callback: (...args: never[]) => void): void;
  off(event: string, callback: (...args: never[]) => void): void;
  send(content: unknown, callbacks?: unknown, buffers?: ArrayBuffer[]): void;
  widget_manager?: { context?: NotebookContext };
}

/** The subset of a JupyterLab or Notebook 7 document context that is used. */
export interface NotebookContext {
  model: {
    cells: Iterable<{
      outputs?: {
        length: number;
        get(index: number): { data: Record<string, unknown> };
        set(index: number, output: object): void;
      };
    }>;
  };
  sessionContext?: { kernelChanged: Record<"connect" | "disconnect", (slot: () => void) => void> };
}

export function createJupyterHost(model: Model, element?: HTMLElement): Host {
  const connection = new Connection(model);
  if (element) connection.watchKernel(element);
  // Send state as requests, because trait updates are throttled and can arrive after a later edit.
  // The kernel's value is stale until it has acknowledged all of them.
  const pendingCounts: Record<string, number> = { selection: 0, view: 0 };
  const readers: Record<string, () => void> = {};
  // Each method's result has its own trait, so updating one does not resend the others.
  const readFullResult = (resultHeader: Result) => ({
    ...(model.get(`_result_${resultHeader.method}`) as Result),
    ...resultHeader,
  });
  return {
    isLive: true,
    isConnected: connection.isConnected,
    watchState(stateKey, callback) {
      const trait = stateKey === "selection" ? stateKey : `_${stateKey}`;
      readers[stateKey] = () => {
        const value = model.get(trait);
        if (stateKey === "results") callback((value as Result[]).map(readFullResult) as never);
        else if (!pendingCounts[stateKey]) callback(value as never);
      };
      connection.addListener(`change:${trait}`, readers[stateKey]);
      readers[stateKey]();
    },
    async setState(stateKey, args) {
      pendingCounts[stateKey]++;
      await connection.sendRequest(SETTERS[stateKey], args).catch(() => {});
      pendingCounts[stateKey]--;
      if (connection.isConnected.peek()) readers[stateKey]();
    },
    sendRequest: (name, args, buffers) => connection.sendRequest(name, args, buffers),
    dispose: () => connection.dispose(),
  };
}

export interface ReportState extends PublishedState {
  responses: { name: string; args: RequestArgs; value?: unknown; error?: string }[];
}

/** Return a key for the request `name` with `args`, independent of argument order. */
export function getRequestKey(name: string, args: RequestArgs): string {
  const entries = Object.entries(args).filter(([, value]) => value !== undefined);
  return JSON.stringify([name, entries.sort(([a], [b]) => (a < b ? -1 : 1))]);
}

export function createStaticHost(report: ReportState): Host {
  const responses = new Map(
    report.responses.map((item) => [getRequestKey(item.name, item.args), item]),
  );
  return {
    isLive: false,
    isConnected: signal(true),
    watchState: (stateKey, callback) => callback(report[stateKey]),
    setState() {},
    async sendRequest(name, args) {
      const response = responses.get(getRequestKey(name, args));
      if (!response)
        throw new Error("This is not in the report. Open the study in Jupyter for it.");
      if (response.error !== undefined) throw new Error(response.error);
      return deserialize(response.value);
    },
    dispose() {},
  };
}
