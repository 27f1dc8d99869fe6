/** Queries that are throttled while results stream in and need confirmation for costly runs. */
import { useRef, useState } from "preact/hooks";
import { describeCost } from "../editor/cost";
import { type QueryState, useQuery } from "../hooks";
import { getRequestKey, type RequestArgs } from "../host";
import type { Cost } from "../protocol";
import { useStore } from "../store";
import { Placeholder } from "./controls";

/** Runs estimated to take less than this start without confirmation. */
const AUTO_RUN_SECONDS = 1;

export interface CostedQuery<T> extends QueryState<T> {
  /** Cost of the query, set while it awaits `confirmRuns`. */
  cost?: Cost;
  confirmRuns(): void;
  /** Cancel the runs started by `confirmRuns`. Defined only while they are in progress. */
  cancelRuns?(): void;
}

/**
 * Send query `name` on an edit's first result, whenever the elapsed time doubles, and on
 * completion, retaining the last value in between. With `autoRun`, runs shorter than
 * `AUTO_RUN_SECONDS` need no confirmation.
 */
export function useCostedQuery<T>(
  name: string,
  args: RequestArgs | null,
  autoRun = true,
): CostedQuery<T> {
  const store = useStore();
  const primary = store.primary.value;
  const { phase, elapsedSeconds } = store.status.value;
  const isRunning = phase === "running";
  const isReady = args && primary && !store.isStale(primary);
  const resultIds = isRunning ? [] : store.results.value.map((result) => result.resultId);
  const key = isReady && `${getRequestKey(name, args)} ${store.settings.value.epoch} ${resultIds}`;
  // `attempt` changes the request key, so that confirming after a cancellation resends it.
  const [confirmation, setConfirmation] = useState<{ key?: string; attempt: number }>({
    attempt: 1,
  });
  const revision = `age ${Math.floor(Math.log2(Math.max(2, elapsedSeconds)))}`;
  const estimateQuery = useQuery<T | { cost: Cost }>(
    name,
    isReady ? args : null,
    isRunning ? revision : undefined,
  );
  const cost = estimateQuery.loading
    ? undefined
    : (estimateQuery.value as { cost?: Cost } | undefined)?.cost;
  const usesBudget = store.settings.value.budget !== null && cost?.runCount !== 0;
  const isAutoRun =
    autoRun && !usesBudget && (cost?.seconds ?? AUTO_RUN_SECONDS) < AUTO_RUN_SECONDS;
  const shouldRun = store.isLive && cost && !isRunning && (isAutoRun || confirmation.key === key);
  const runQuery = useQuery<T>(
    name,
    shouldRun ? { ...args, confirmation_id: confirmation.attempt } : null,
  );
  const { value, error, loading } = shouldRun ? runQuery : estimateQuery;
  const lastValue = useRef<T>(undefined);
  const needsConfirmation = Boolean(cost && !shouldRun);
  // Charts take the output's name from the store, so a value must not outlive its output.
  const subject = `${args?.output} ${primary?.epoch} ${store.outputs.value[store.outputIndex.value]}`;
  const lastSubject = useRef(subject);
  if (error || needsConfirmation || subject !== lastSubject.current) lastValue.current = undefined;
  lastSubject.current = subject;
  if (value && !loading && !needsConfirmation) lastValue.current = value as T;
  return {
    value: args ? lastValue.current : undefined,
    error:
      args && !isReady && !isRunning
        ? "This waits for a result under the present settings."
        : needsConfirmation && isRunning
          ? "This waits for more runs."
          : error,
    loading: loading || Boolean(args && !isReady),
    cost: needsConfirmation && !isRunning ? cost : undefined,
    confirmRuns: () => key && setConfirmation({ key, attempt: confirmation.attempt + 1 }),
    cancelRuns:
      shouldRun && loading && !isAutoRun
        ? () => {
            store.runAction("stop");
            setConfirmation({ attempt: confirmation.attempt });
          }
        : undefined,
  };
}

interface Props {
  query: CostedQuery<unknown>;
  height: number;
  /** Purpose of the runs, label of the confirmation button, and text preceding the cost. */
  prompt?: [message: string, buttonLabel: string, costPrefix?: string];
}

/** Shows the loading or error state of `query`, or a prompt to confirm the runs it needs. */
export function QueryStatus({
  query: { error, cost, confirmRuns, cancelRuns },
  height,
  prompt,
}: Props) {
  const store = useStore();
  const { isLive } = store;
  return (
    <Placeholder height={height}>
      {cost && prompt ? (
        <>
          <p>
            {prompt[0]} {prompt[2] ?? "It needs"} {describeCost(store, cost)}
            {isLive ? "." : ", so open the study in Jupyter for it."}
          </p>
          {isLive && (
            <button type="button" onClick={confirmRuns}>
              {prompt[1]}
            </button>
          )}
        </>
      ) : (
        <>
          <p role="status">{error ?? "Working it out…"}</p>
          {cancelRuns && (
            <button type="button" onClick={cancelRuns}>
              Stop these runs
            </button>
          )}
        </>
      )}
    </Placeholder>
  );
}
