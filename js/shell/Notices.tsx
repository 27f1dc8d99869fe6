import { DISCONNECTED_MESSAGE } from "../connection";
import { BudgetNotice, SlowModelNotice } from "../editor/Budget";
import { describeCost } from "../editor/cost";
import { useQuery } from "../hooks";
import type { Failure } from "../protocol";
import { useStore } from "../store";

function ExplainFailuresButton() {
  const store = useStore();
  if (store.metadata.value.source === "surrogate" || store.settings.value.explainsFailures)
    return null;
  // It reads the same design, which was already confirmed.
  const explainFailures = async () =>
    (await store.runAction("explain_failures")) && store.runAction("resume");
  return (
    <button type="button" onClick={explainFailures}>
      What drives failure?
    </button>
  );
}

/** The way to the analysis of failed runs, once they are left out, and the way back. */
function FailedRunsNotice() {
  const store = useStore();
  const primary = store.primary.value;
  const { explainsFailures } = store.settings.value;
  const hasFailedRuns =
    primary &&
    !store.isStale(primary) &&
    primary.data.attrs.failed_runs &&
    !primary.data.attrs.missing;
  if (!explainsFailures && (!hasFailedRuns || store.metadata.value.source === "surrogate"))
    return null;
  return (
    <div class="gsa-notice gsa-toolbar" role="status">
      <p>{explainsFailures ? "This ranks what makes a run fail." : "Failed runs are left out."}</p>
      <ExplainFailuresButton />
      {explainsFailures && (
        <button type="button" onClick={() => store.runAction("restore_output")}>
          Back to the output
        </button>
      )}
    </div>
  );
}

function FailureNotice({ failure }: { failure: Failure }) {
  const store = useStore();
  const { method, message, row, traceback } = failure;
  const { source } = store.metadata.value;
  // The interrupted run was already confirmed, so resume it without another confirmation.
  const dropFailedRuns = async () =>
    (await store.editSettings({ failed: "drop" })) && store.runAction("resume");
  return (
    <div class="gsa-notice gsa-failure" role="alert">
      <p>
        <strong>{store.getMethod(method).title} could not finish.</strong> {message}
      </p>
      {row && (
        <div class="gsa-row-values">
          {row.map(([name, value]) => (
            <span key={name}>
              {name} = <b>{value}</b>
            </span>
          ))}
        </div>
      )}
      {traceback && (
        <details>
          <summary>Traceback</summary>
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: enables keyboard scrolling */}
          <pre tabIndex={0}>{traceback}</pre>
        </details>
      )}
      {(row || traceback) && (
        <div class="gsa-toolbar">
          {(source === "model" || traceback) && (
            <button type="button" onClick={() => store.runAction("resume")}>
              Try again
            </button>
          )}
          {row && store.settings.value.failed === "raise" && (
            <button type="button" onClick={dropFailedRuns}>
              {source === "surrogate" ? "Leave out those rows" : "Leave out failed runs"}
            </button>
          )}
          {row && <ExplainFailuresButton />}
        </div>
      )}
    </div>
  );
}

/** Notices for a rejected edit, a run awaiting confirmation, a status note and failures. */
export function Notices() {
  const store = useStore();
  const { phase, cost, failures, note, elapsedSeconds, isPreview } = store.status.value;
  // The details of a failure on data are not in the status, which a notebook saves.
  const needsDetails = failures.some(({ message }) => message === undefined);
  const details = useQuery<Failure[]>("failures", needsDetails ? {} : null, `${elapsedSeconds}`);
  if (!store.host.isConnected.value) {
    return (
      <div class="gsa-notice gsa-failure" role="alert">
        <p>{DISCONNECTED_MESSAGE}</p>
      </div>
    );
  }
  return (
    <>
      {store.actionError.value && (
        <div class="gsa-notice gsa-failure gsa-toolbar" role="alert">
          <p>{store.actionError.value}</p>
          <button
            type="button"
            onClick={() => {
              store.actionError.value = null;
            }}
          >
            Dismiss
          </button>
        </div>
      )}
      {phase === "limit" && cost && <BudgetNotice cost={cost} />}
      {phase === "confirm" && cost && isPreview && <SlowModelNotice cost={cost} />}
      {phase === "confirm" && cost && !isPreview && (
        <div class="gsa-notice gsa-toolbar" role="status">
          <p>This change needs {describeCost(store, cost)}.</p>
          <button type="button" class="gsa-primary" onClick={() => store.runAction("resume")}>
            Run it
          </button>
          {store.settings.value.undoLabel && (
            <button type="button" onClick={() => store.runAction("undo")}>
              Take it back
            </button>
          )}
        </div>
      )}
      {note && phase !== "missing" && (
        <div class="gsa-notice" role="status">
          <p>{note}</p>
        </div>
      )}
      <FailedRunsNotice />
      {((!details.loading && details.value) || failures).map((failure) => (
        <FailureNotice key={failure.method} failure={failure} />
      ))}
    </>
  );
}
