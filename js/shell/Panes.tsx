import { useErrorBoundary } from "preact/hooks";
import { type Store, useStore } from "../store";
import { VIEWS } from "../views";
import type { View } from "../views/view";

function Pane({ view, compact }: { view: View; compact: boolean }) {
  const store = useStore();
  const [error, resetError] = useErrorBoundary((cause) => console.error(cause));
  const results = view.getResults?.(store) ?? store.results.value;
  const isStale = results.some((result) => result && store.isStale(result));
  return (
    <>
      <div class="gsa-view" data-view={view.id} data-stale={isStale}>
        {error ? (
          <p class="gsa-empty">
            This view could not be drawn: {String(error)}{" "}
            <button type="button" onClick={resetError}>
              Try again
            </button>
          </p>
        ) : (
          <view.Component compact={compact} />
        )}
      </div>
      <p class="gsa-note">{view.getHelp(store)}</p>
    </>
  );
}

function Tabs({ views, activeView }: { views: View[]; activeView: View }) {
  const store = useStore();
  const onKeyDown = (event: KeyboardEvent) => {
    const currentIndex = views.indexOf(activeView);
    const nextIndex = {
      ArrowRight: currentIndex + 1,
      ArrowLeft: currentIndex - 1,
      Home: 0,
      End: -1,
    }[event.key];
    if (nextIndex === undefined) return;
    event.preventDefault();
    const index = (nextIndex + views.length) % views.length;
    store.viewId.value = views[index].id;
    ((event.currentTarget as HTMLElement).children[index] as HTMLElement).focus();
  };
  return (
    <div class="gsa-tabs" role="tablist" aria-label="Views" onKeyDown={onKeyDown}>
      {views.map((view) => (
        <button
          key={view.id}
          type="button"
          role="tab"
          aria-selected={view === activeView}
          tabIndex={view === activeView ? 0 : -1}
          onClick={() => {
            store.viewId.value = view.id;
          }}
        >
          {view.title}
        </button>
      ))}
    </div>
  );
}

function getEmptyMessage(store: Store): string {
  const { phase, method } = store.status.value;
  const { source } = store.metadata.value;
  if (source === "files") return "The ranking shows here once the outputs are in.";
  if (phase !== "running") return "No results yet.";
  return source === "surrogate" && !method
    ? "Fitting a surrogate model to the data…"
    : "Working out the first picture…";
}

/** The active view and a second view below it, with shared hover and selection. */
export function Panes() {
  const store = useStore();
  const views = VIEWS.filter((view) => view.isAvailable(store));
  const findView = (id: string | null) => views.find((view) => view.id === id);
  const upperView = findView(store.viewId.value) ?? views[0];
  if (!upperView) {
    return (
      <div class="gsa-panes">
        <p class="gsa-empty">{getEmptyMessage(store)}</p>
      </div>
    );
  }
  const otherViews = views.filter((view) => view !== upperView);
  const modeKey = `below ${upperView.id}`;
  const lowerId = store.viewModes.value[modeKey];
  const candidateIds =
    lowerId !== undefined ? [lowerId] : (upperView.getLinkedViews?.(store) ?? []);
  const lowerView = candidateIds.map(findView).find(Boolean);
  return (
    <div class="gsa-panes">
      <Tabs views={views} activeView={upperView} />
      <div class="gsa-pane" role="tabpanel" aria-label={upperView.title}>
        <Pane key={upperView.id} view={upperView} compact={false} />
      </div>
      {otherViews.length > 0 && (
        <div class="gsa-pane gsa-lower">
          <select
            class="gsa-borderless"
            aria-label="Second view"
            value={lowerView?.id ?? ""}
            onChange={(event) => store.setMode(modeKey, event.currentTarget.value)}
          >
            <option value="">No second view</option>
            {otherViews.map((view) => (
              <option key={view.id} value={view.id}>
                {view.title}
              </option>
            ))}
          </select>
          {lowerView && <Pane key={lowerView.id} view={lowerView} compact />}
        </div>
      )}
    </div>
  );
}
