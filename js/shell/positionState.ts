/** The Position view's zoom and typed marks, which are part of the explorer's view state. */
import { useMemo, useState } from "preact/hooks";
import { useStore } from "../store";
import { getColumnIndices } from "../views/indices";
import { type ColumnRange, parseMarks } from "../views/profile";

export function useZoom(): [ColumnRange, (range: ColumnRange) => void] {
  const { zoom, metadata } = useStore();
  const inputCount = metadata.value.inputs.length;
  const fullRange = useMemo((): ColumnRange => [0, inputCount], [inputCount]);
  const setZoom = (range: ColumnRange) => {
    zoom.value = range[1] - range[0] === inputCount ? null : range;
  };
  return [zoom.value ?? fullRange, setZoom];
}

/** Return the text of the marks that can be typed, its setter, and its unknown tokens. */
export function useMarksText(): [string, (text: string) => void, string[]] {
  const { marks, metadata } = useStore();
  const columnIndices = getColumnIndices(metadata.value.inputs);
  const [draft, setDraft] = useState("");
  const [typed, labelled] = useMemo(() => {
    const parts: [typeof marks.value, typeof marks.value] = [[], []];
    for (const mark of marks.value)
      parts[String(parseMarks(mark[0], columnIndices).marks) === String(mark) ? 0 : 1].push(mark);
    return parts;
  }, [marks.value]);
  const parseText = (text: string) => [...new Map(parseMarks(text, columnIndices).marks)];
  // The draft keeps the user's separators and unfinished names, until Python sets other marks.
  const isCurrent = String(parseText(draft)) === String(typed);
  const text = isCurrent ? draft : typed.map(([label]) => label).join(", ");
  const setText = (newText: string) => {
    setDraft(newText);
    marks.value = [...labelled, ...parseText(newText)];
  };
  return [text, setText, isCurrent ? parseMarks(draft, columnIndices).unknown : []];
}
