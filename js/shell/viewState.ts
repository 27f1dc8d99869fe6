/** Two-way binding between the store's display choices and the host's `view` state. */
import { batch, effect, type Signal } from "@preact/signals";
import type { ViewState } from "../protocol";
import type { Store } from "../store";

export function bindViewState(store: Store): void {
  const bindings: { [K in keyof ViewState]-?: [Signal<unknown>, defaultValue: unknown] } = {
    output: [store.outputLabel, null],
    method: [store.methodKey, null],
    index: [store.indexName, null],
    tab: [store.viewId, null],
    zoom: [store.zoom, null],
    modes: [store.viewModes, {}],
    marks: [store.marks, []],
  };
  const entries = Object.entries(bindings);
  const readView = () => Object.fromEntries(entries.map(([key, [state]]) => [key, state.value]));
  let hostJson = "";
  store.host.watchState("view", (view) =>
    batch(() => {
      for (const [key, [state, defaultValue]] of entries) {
        const value = view?.[key as keyof ViewState] ?? defaultValue;
        // An equal value keeps its identity, so that no chart is redrawn.
        if (JSON.stringify(value) !== JSON.stringify(state.peek())) state.value = value;
      }
      hostJson = JSON.stringify(readView());
    }),
  );
  effect(() => {
    const view = readView();
    if (JSON.stringify(view) === hostJson) return;
    hostJson = JSON.stringify(view);
    store.host.setState("view", view);
  });
}
