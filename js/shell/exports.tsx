/** Items of the Export menu. */
import { FILE_EXPORTS } from "../files/FileTransfer";
import { formatCount } from "../marks/format";
import type { Result } from "../protocol";
import type { Store } from "../store";
import { getOutputTitle } from "../views/indices";
import { CodeBox } from "./CodeBox";
import { Dialog } from "./Dialog";
import { downloadFile, downloadResultsCsv, hasCurrentResults } from "./download";
import { renderPaneToPng, renderPaneToSvg } from "./imageExport";
import type { MenuItem } from "./Menu";

function getCaptions(store: Store, viewId: string): string[] {
  const [{ title }, output] = [store.metadata.value, getOutputTitle(store)];
  if (["outputs", "trust"].includes(viewId)) return [title];
  if (viewId === "effects" || !store.isOverall.value) return [`${title}: ${output}`];
  return [
    `${title}: all outputs together`,
    `Directions, and views of a single output, are those of ${output}.`,
  ];
}

function describeOutdatedChart(store: Store, pane: HTMLElement): string[] {
  if (pane.dataset.stale === "true")
    return ["Outdated: the settings or the model have changed since."];
  const { data, method } = store.primary.value as Result;
  const [n, target] = [data.attrs.n as number, store.settings.value.targetSizes[method]];
  return n < target
    ? [`Unfinished: from a sample size of ${formatCount(n)}, not yet ${formatCount(target)}.`]
    : [];
}

function createChartItem(format: "svg" | "png"): MenuItem {
  return {
    label: `Chart as ${format.toUpperCase()}`,
    isAvailable: (store) => store.results.value.length > 0,
    async onSelect(store, root) {
      const pane = root.querySelector(".gsa-view") as HTMLElement;
      const image = await (format === "svg" ? renderPaneToSvg : renderPaneToPng)(pane, [
        ...getCaptions(store, pane.dataset.view as string),
        ...describeOutdatedChart(store, pane),
      ]);
      downloadFile(`${pane.dataset.view}.${format}`, image);
    },
  };
}

export const EXPORTS: MenuItem[] = [
  {
    label: "Code for this state…",
    isAvailable: (store) => store.isLive,
    async onSelect(store) {
      const code = await store.sendRequest<string>("generate_code");
      store.dialog.value = (
        <Dialog title="Code for this state">
          <p class="gsa-note">Running this gives the same settings and the same numbers.</p>
          <CodeBox code={code} />
        </Dialog>
      );
    },
  },
  createChartItem("svg"),
  createChartItem("png"),
  {
    label: "Numbers as CSV",
    isAvailable: hasCurrentResults,
    onSelect: downloadResultsCsv,
  },
  ...FILE_EXPORTS,
];
