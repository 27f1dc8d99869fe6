/** Toolbar controls, and the placeholder for a chart without data. */
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { formatCount } from "../marks/format";
import { fitText } from "../marks/text";
import type { Result } from "../protocol";
import { useStore } from "../store";
import { getIndexNames, getSymbol } from "./indices";
import "./views.css";

interface ChoiceProps {
  label: string;
  value: string;
  choices: [value: string, text: string][];
  onChange(value: string): void;
}

/** A drop-down list. Renders nothing for fewer than two `choices`. */
export function Picker({
  label,
  value,
  choices,
  onChange,
  maxWidth = 330,
}: ChoiceProps & { maxWidth?: number }) {
  if (choices.length < 2) return null;
  const texts = choices.map(([, text]) => text);
  return (
    <select aria-label={label} value={value} onChange={(e) => onChange(e.currentTarget.value)}>
      {choices.map(([key, text]) => (
        <option key={key} value={key} title={text}>
          {fitText(text, maxWidth, texts)}
        </option>
      ))}
    </select>
  );
}

/** A segmented control. Renders nothing for fewer than two `choices`. */
export function Switch({ label, value, choices, onChange }: ChoiceProps) {
  if (choices.length < 2) return null;
  return (
    <div class="gsa-switch" role="group" aria-label={label}>
      {choices.map(([key, text]) => (
        <button key={key} type="button" aria-pressed={key === value} onClick={() => onChange(key)}>
          {text}
        </button>
      ))}
    </div>
  );
}

/** Selects the method of the primary result for all views. */
export function MethodPicker() {
  const store = useStore();
  return (
    <Picker
      label="Rank by"
      value={store.primary.value?.method ?? ""}
      choices={store.results.value.map(({ method }) => [method, store.getMethod(method).title])}
      onChange={(method) => {
        store.methodKey.value = method;
      }}
    />
  );
}

/** Return the selected index name of `result` (initially its primary index) and its picker. */
export function useIndex(
  result: Result,
  names = getIndexNames(result),
): [string, ComponentChildren] {
  const { indexName } = useStore();
  const index = names.find((name) => name === indexName.value) ?? result.primaryIndex;
  return [
    index,
    <Picker
      key="index"
      label="Index"
      value={index}
      choices={names.map((name) => [name, `${result.data.getLabel(name)} (${getSymbol(name)})`])}
      onChange={(name) => {
        indexName.value = name === result.primaryIndex ? null : name;
      }}
    />,
  ];
}

/**
 * Return the current page of `names`, the rank of its first item, and the pager control. If a new
 * selection is entirely on other pages, go to the page of its first item.
 */
export function usePage(names: string[], pageSize: number): [string[], number, ComponentChildren] {
  const selection = useStore().selection.value;
  const [requestedPage, setRequestedPage] = useState(0);
  const pageCount = Math.ceil(names.length / pageSize);
  const page = Math.max(0, Math.min(requestedPage, pageCount - 1));
  const firstRank = page * pageSize;
  const pageNames = names.slice(firstRank, firstRank + pageSize);
  useEffect(() => {
    if (!selection.size || pageNames.some((name) => selection.has(name))) return;
    const rank = names.findIndex((name) => selection.has(name));
    if (rank >= 0) setRequestedPage(Math.floor(rank / pageSize));
  }, [selection]);
  const renderButton = (label: string, text: string, targetPage: number) => (
    <button
      type="button"
      aria-label={label}
      disabled={targetPage < 0 || targetPage >= pageCount || targetPage === page}
      onClick={() => setRequestedPage(targetPage)}
    >
      {text}
    </button>
  );
  const pager = pageCount > 1 && (
    <span class="gsa-pager">
      <span class="gsa-note">
        {formatCount(firstRank + 1)}–{formatCount(firstRank + pageNames.length)} of{" "}
        {formatCount(names.length)}
      </span>
      {pageCount > 3 && renderButton("First page", "«", 0)}
      {renderButton("Previous page", "‹", page - 1)}
      {renderButton("Next page", "›", page + 1)}
    </span>
  );
  return [pageNames, firstRank, pager];
}

export function Toolbar({ children }: { children: ComponentChildren }) {
  return <div class="gsa-toolbar gsa-view-tools">{children}</div>;
}

/** A message that reserves the chart's `height`, which prevents a layout shift on load. */
export function Placeholder({ height, children }: { height: number; children: ComponentChildren }) {
  return (
    <div class="gsa-placeholder" style={{ minHeight: `${height}px` }}>
      {children}
    </div>
  );
}
