import type { Store } from "../store";

/** Download `content` as `filename` in the browser, regardless of where the kernel runs. */
export function downloadFile(filename: string, content: BlobPart): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = filename;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Download the results table, which the host provides as a gzipped CSV file. */
export async function downloadResultsCsv(store: Store): Promise<void> {
  const compressed = await store.sendRequest<Uint8Array<ArrayBuffer>>("download_csv");
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
  downloadFile("sensitivity.csv", await new Response(stream).blob());
}

export function hasCurrentResults(store: Store): boolean {
  return store.results.value.some((result) => !store.isStale(result));
}
