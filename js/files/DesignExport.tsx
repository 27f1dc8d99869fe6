/** The controls that download a design, or save it on the kernel's machine. */
import { useState } from "preact/hooks";
import { formatCount, formatPlural } from "../marks/format";
import { downloadFile } from "../shell/download";
import { useStore } from "../store";
import { Picker } from "../views/controls";

type Subset = "all" | "missing" | "failed";

export interface DesignProgress {
  summary: string;
  /** Counts of distinct runs. */
  runCount: number;
  completedCount: number;
  missingCount: number;
  completeBlockCount: number;
  /** Rows in each file, which include the repeats that measure noise. */
  rowCounts: Record<Subset, number>;
  maxDownloadRows: number;
  cells: { title: string; code: string }[];
}

interface Props {
  method: string;
  onMethodChange(method: string): void;
  progress?: DesignProgress;
  isBusy: boolean;
  /** Run a request, and show the message that it returns or its error. */
  runTask(task: () => Promise<string | undefined>): void;
}

export function DesignExport({ method, onMethodChange, progress, isBusy, runTask }: Props) {
  const store = useStore();
  const [format, setFormat] = useState("csv");
  const [selectedSubset, setSelectedSubset] = useState("");
  const [typedPath, setTypedPath] = useState<string>();
  const [protectedPath, setProtectedPath] = useState<string>();
  const counts = progress?.rowCounts;
  const subsets: [Subset, string][] = [["all", "All runs"]];
  if (counts?.failed) subsets.unshift(["failed", "Failed runs"]);
  if (counts?.missing && counts.missing < counts.all) subsets.unshift(["missing", "Missing runs"]);
  const [subset] = subsets.find(([key]) => key === selectedSubset) ?? subsets[0];
  const filename = `${method}-design${subset === "all" ? "" : `-${subset}`}.${format}`;
  const path = typedPath ?? filename;
  const rowCount = counts?.[subset] ?? 0;
  const isTooLarge = progress !== undefined && rowCount > progress.maxDownloadRows;
  const runCount =
    { all: progress?.runCount, missing: progress?.missingCount, failed: rowCount }[subset] ?? 0;

  const downloadDesign = async () => {
    const args = { method, format, subset };
    downloadFile(
      filename,
      await store.sendRequest<Uint8Array<ArrayBuffer>>("download_design", args),
    );
    return undefined;
  };
  const saveDesign = async (overwrite: boolean) => {
    const args = { method, path, subset, overwrite };
    const savedPath = await store.sendRequest<string | null>("save_design", args);
    setProtectedPath(savedPath === null ? path : undefined);
    return savedPath === null ? undefined : `Saved as ${savedPath}`;
  };
  return (
    <>
      <div class="gsa-toolbar">
        <Picker
          label="Design of"
          value={method}
          choices={store.settings.value.methods.map((key) => [key, store.getMethod(key).title])}
          onChange={onMethodChange}
        />
        <Picker label="Which runs" value={subset} choices={subsets} onChange={setSelectedSubset} />
        <Picker
          label="Format"
          value={format}
          choices={[
            ["csv", "CSV"],
            ["parquet", "Parquet"],
          ]}
          onChange={setFormat}
        />
        <button
          type="button"
          class="gsa-primary"
          disabled={isBusy || !progress || isTooLarge}
          onClick={() => runTask(downloadDesign)}
        >
          Download{progress && ` ${formatPlural(rowCount, "row")}`}
        </button>
      </div>
      {rowCount > runCount && (
        <p class="gsa-note">
          {formatPlural(runCount, "run")}, then {formatCount(rowCount - runCount)} of them again to
          measure noise. The repeats are optional.
        </p>
      )}
      <div class="gsa-toolbar">
        <input
          aria-label="Path on the kernel's machine"
          value={path}
          onInput={(event) => setTypedPath(event.currentTarget.value)}
        />
        <button type="button" disabled={isBusy} onClick={() => runTask(() => saveDesign(false))}>
          Save there
        </button>
      </div>
      {protectedPath === path && (
        <div class="gsa-toolbar" role="alert">
          <p class="gsa-warning">{path} holds something other than a design. Replace it?</p>
          <button type="button" disabled={isBusy} onClick={() => runTask(() => saveDesign(true))}>
            Replace it
          </button>
          <button type="button" onClick={() => setProtectedPath(undefined)}>
            Keep it
          </button>
        </div>
      )}
      {isTooLarge && (
        <p class="gsa-note">It is too large to download, so save it beside the notebook.</p>
      )}
    </>
  );
}
