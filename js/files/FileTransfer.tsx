/** File exchange with an external simulator: design export and output upload. */
import { useState } from "preact/hooks";
import { useQuery } from "../hooks";
import { formatCount } from "../marks/format";
import { CodeBox } from "../shell/CodeBox";
import { Dialog } from "../shell/Dialog";
import { downloadFile, hasCurrentResults } from "../shell/download";
import type { MenuItem } from "../shell/Menu";
import { type Store, useStore } from "../store";
import { DesignExport, type DesignProgress } from "./DesignExport";
import { UploadPreview } from "./UploadPreview";
import "./file-transfer.css";

/** The undo label of an upload, from `gsa_widgets/ui/uploads.py`. */
const UPLOAD_LABEL = "the upload";
const MAX_UPLOAD_BYTES = 500_000_000;
/** The Jupyter server drops messages over 10 MB, so files are uploaded in chunks. */
const CHUNK_BYTES = 4_000_000;

async function sendFiles(store: Store, files: File[]): Promise<void> {
  if (files.reduce((total, file) => total + file.size, 0) > MAX_UPLOAD_BYTES)
    throw new Error("That is over 500 MB. Put it beside the notebook, and use the ready cells.");
  for (const [index, file] of files.entries()) {
    for (let offset = 0; offset === 0 || offset < file.size; offset += CHUNK_BYTES) {
      const chunk = await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer();
      await store.sendRequest(
        "upload_chunk",
        { index, offset },
        chunk.byteLength ? [chunk] : undefined,
      );
    }
  }
}

function CodeCells({ cells }: { cells: DesignProgress["cells"] }) {
  const combinedCode = cells.map(({ title, code }) => `# ${title}\n${code}`).join("\n\n");
  const choices = [{ title: "All three steps", code: combinedCode }, ...cells];
  const [selectedIndex, setSelectedIndex] = useState(0);
  return (
    <details class="gsa-cells">
      <summary>Ready cells that do the same</summary>
      <select
        aria-label="Cell"
        value={selectedIndex}
        onChange={(e) => setSelectedIndex(Number(e.currentTarget.value))}
      >
        {choices.map(({ title }, i) => (
          <option key={title} value={i}>
            {title}
          </option>
        ))}
      </select>
      <CodeBox code={choices[selectedIndex].code} />
    </details>
  );
}

function TransferSteps() {
  const store = useStore();
  const { methods, targetSizes, options, undoLabel } = store.settings.value;
  const { phase, evaluationCount } = store.status.value;
  const [selectedMethod, setSelectedMethod] = useState("");
  const pendingMethod = methods.find((key) => !store.getResult(key));
  const method = methods.includes(selectedMethod) ? selectedMethod : (pendingMethod ?? methods[0]);
  const [uploadedNames, setUploadedNames] = useState<string[]>();
  const [isBusy, setIsBusy] = useState(false);
  const [message, setMessage] = useState<{ text?: string; error?: string }>({});
  // Each job has its own status, and an upload or its undoing starts a job.
  const revision = JSON.stringify([
    targetSizes,
    options,
    phase === "running" || store.status.value,
  ]);
  const { value: progress, error } = useQuery<DesignProgress>(
    "design_progress",
    { method },
    revision,
  );
  const hasRuns = progress !== undefined && progress.missingCount < progress.runCount;

  const runTask = async (task: () => Promise<string | undefined>) => {
    setIsBusy(true);
    try {
      setMessage({ text: await task() });
    } catch (taskError) {
      setMessage({ error: (taskError as Error).message });
    }
    setIsBusy(false);
  };
  const uploadFiles = (fileList: FileList | null | undefined) => {
    const files = [...(fileList ?? [])];
    if (files.length === 0) return;
    setUploadedNames(undefined);
    runTask(async () => {
      await sendFiles(store, files);
      setUploadedNames(files.map((file) => file.name));
      return undefined;
    });
  };
  const renderButton = (label: string, task: () => Promise<unknown>) => (
    <button
      type="button"
      disabled={isBusy}
      onClick={() => runTask(() => task().then(() => undefined))}
    >
      {label}
    </button>
  );

  return (
    <div class="gsa-file-transfer">
      <ol>
        <li>
          <strong>Take the design</strong>
          <DesignExport
            {...{ method, progress, isBusy, runTask }}
            onMethodChange={setSelectedMethod}
          />
        </li>
        <li>
          <strong>Run your simulator on each row</strong>
          <p class="gsa-note">
            Keep the <code>run_id</code> column, and add a column for each output. Leave a failed
            run empty. The rows may come back in any order, and in parts. Runs that you already have
            need no ids, only a column for each input.
          </p>
        </li>
        <li>
          <strong>Bring the outputs back</strong>
          <label
            class="gsa-drop"
            onDragOver={(event) => event.preventDefault()}
            onDrop={(event) => {
              event.preventDefault();
              event.stopPropagation();
              uploadFiles(event.dataTransfer?.files);
            }}
          >
            {isBusy ? "Working…" : "Choose or drop CSV, Excel or Parquet files"}
            <input
              type="file"
              multiple
              aria-label="Files of outputs"
              onChange={(event) => {
                uploadFiles(event.currentTarget.files);
                event.currentTarget.value = "";
              }}
            />
          </label>
          {hasRuns && (
            <>
              <progress
                aria-label="Runs that are in"
                max={progress.runCount}
                value={progress.completedCount}
              />
              <p class="gsa-note">{progress.summary}</p>
            </>
          )}
          <div class="gsa-toolbar">
            {hasRuns &&
              progress.missingCount > 0 &&
              progress.completeBlockCount > 1 &&
              renderButton(
                `Analyse the ${formatCount(progress.completeBlockCount)} complete blocks`,
                () => store.sendRequest("analyze_partial", { method }),
              )}
            {evaluationCount > 0 &&
              renderButton("Save the study so far", () => downloadStudy(store))}
            {undoLabel === UPLOAD_LABEL &&
              renderButton("Undo the upload", () => store.sendRequest("undo"))}
          </div>
        </li>
      </ol>
      {uploadedNames && (
        <UploadPreview
          names={uploadedNames}
          onFinish={(task) => {
            setUploadedNames(undefined);
            runTask(task);
          }}
        />
      )}
      {(message.error ?? error) && (
        <p class="gsa-error" role="alert">
          {message.error ?? error}
        </p>
      )}
      {message.text && <p role="status">{message.text}</p>}
      {progress && <CodeCells cells={progress.cells} />}
    </div>
  );
}

/** The file transfer panel, shown while the study has no model and outputs are missing. */
export function FileTransfer() {
  const store = useStore();
  const { phase, evaluationCount } = store.status.value;
  const { source, hasData } = store.metadata.value;
  // Stay visible during the short "running" phase that follows each upload or edit.
  const [isVisible, setIsVisible] = useState(false);
  const needsOutputs = phase === "missing" || (phase === "failed" && source === "files");
  const shouldShow = needsOutputs || (isVisible && phase === "running");
  if (shouldShow !== isVisible) setIsVisible(shouldShow);
  if (!store.isLive || !store.host.isConnected.value || !shouldShow) return null;
  return (
    <section class="gsa-notice" aria-label="Runs from an outside simulator">
      <p>
        There is no model here, so these runs come from your simulator.
        {evaluationCount === 0 && " For fewer runs, lower the sample size below."}
        {evaluationCount === 0 && hasData && (
          <>
            {" "}
            If the data already holds the output, give that column as <code>y=</code> instead.
          </>
        )}
      </p>
      <TransferSteps />
    </section>
  );
}

async function downloadStudy(store: Store): Promise<void> {
  downloadFile("study.nc", await store.sendRequest<Uint8Array<ArrayBuffer>>("download_study"));
}

function createReportItem(label: string, includeRows: boolean): MenuItem {
  return {
    label,
    isAvailable: (store) =>
      store.isLive && hasCurrentResults(store) && (!includeRows || store.metadata.value.hasData),
    onSelect: async (store) =>
      downloadFile(
        "report.html",
        await store.sendRequest<Uint8Array<ArrayBuffer>>("download_report", {
          include_rows: includeRows,
        }),
      ),
  };
}

export const FILE_EXPORTS: MenuItem[] = [
  createReportItem("Report as HTML", false),
  createReportItem("Report with the data's rows", true),
  { label: "Study as netCDF", isAvailable: (store) => store.isLive, onSelect: downloadStudy },
  {
    label: "Design, to run elsewhere…",
    isAvailable: (store) => store.isLive && store.metadata.value.source !== "surrogate",
    onSelect(store) {
      store.dialog.value = (
        <Dialog title="Run the design elsewhere">
          <TransferSteps />
        </Dialog>
      );
    },
  },
];
