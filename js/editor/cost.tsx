/** Cost previews for edits that have not been applied. */
import { useQuery } from "../hooks";
import type { RequestArgs } from "../host";
import { formatDuration, formatPlural } from "../marks/format";
import type { Cost } from "../protocol";
import { type Store, useStore } from "../store";

export function describeCost(store: Store, { runCount, seconds, isExact = true }: Cost): string {
  const noun = `new ${store.metadata.value.source === "surrogate" ? "surrogate" : "model"} run`;
  const runCountText = runCount
    ? `${isExact ? "" : "up to "}${formatPlural(runCount, noun)}`
    : `no ${noun}s`;
  if (seconds === null || (runCount === 0 && seconds < 1)) return runCountText;
  return `${runCountText}, ${seconds < 0.1 ? "" : "about "}${formatDuration(seconds)}`;
}

interface EditPreview extends Cost {
  /** Number of groups and ungrouped inputs after the edit. */
  unitCount: number;
  groupCount: number;
  /** Names of the first few groups. */
  groupNames: string[];
}

export function usePreview(edit: string, args: RequestArgs | null, ignoreResults = true) {
  return useQuery<EditPreview>("preview", args && { edit, args }, ignoreResults ? "" : undefined);
}

/** Shows the cost of `edit` with `args`, or the kernel's validation error. */
export function CostPreview({ edit, args }: { edit: string; args: RequestArgs | null }) {
  const store = useStore();
  const { value, error, loading } = usePreview(edit, args);
  const text = value && `Needs ${describeCost(store, value)}.`;
  return <span data-stale={loading}>{error ?? text}</span>;
}
