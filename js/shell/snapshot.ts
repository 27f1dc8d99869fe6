/** Writes the kernel's static snapshot into the notebook, which a reloaded page no longer does. */
import type { Model, NotebookContext } from "../host";
import type { ExplorerMetadata } from "../protocol";

type MimeBundle = Record<string, string>;

function replaceSnapshots(context: NotebookContext, id: string, data: MimeBundle): void {
  for (const { outputs } of context.model.cells) {
    for (let i = 0; outputs && i < outputs.length; i++) {
      const html = String(outputs.get(i).data["text/html"]);
      if (
        html !== data["text/html"] &&
        html.startsWith(`<div class="gsa-snapshot gsa-snapshot-${id}`)
      )
        outputs.set(i, { output_type: "display_data", data, metadata: {} });
    }
  }
}

/** Runs once for each model, even if its cell is not rendered. Other hosts have no `context`. */
export function watchSnapshot(model: Model): void {
  const context = model.widget_manager?.context;
  if (!context?.model?.cells) return;
  const writeSnapshot = () => {
    const data = model.get("_snapshot") as MimeBundle | null;
    if (data) replaceSnapshots(context, (model.get("_metadata") as ExplorerMetadata).id, data);
  };
  model.on("change:_snapshot", writeSnapshot);
  writeSnapshot();
}
