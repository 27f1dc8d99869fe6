import { useEffect, useId, useMemo, useRef, useState } from "preact/hooks";
import { useSize } from "../hooks";
import { formatCount } from "../marks/format";
import { fitName } from "../marks/text";
import { useStore } from "../store";
import { editSelected, groupSelected, splitSelected } from "./commands";
import { listRows, type Row } from "./rows";

const ROW_HEIGHT = 24;
/** Rows rendered beyond each edge of the viewport, so that fast scrolling shows no gap. */
const OVERSCAN_ROWS = 10;
/** Groups with at most this many members are initially expanded. */
const MAX_EXPANDED_GROUP_SIZE = 6;

/** A virtualized tree of all groups and inputs, filtered by `search` and `onlyNames`. */
export function InputList({
  search,
  onlyNames,
}: {
  search: string;
  onlyNames?: ReadonlySet<string>;
}) {
  const store = useStore();
  const id = useId();
  const [ref, width, height] = useSize();
  const [scrollTop, setScrollTop] = useState(0);
  const [expandedByName, setExpandedByName] = useState(new Map<string, boolean>());
  const [cursor, setCursor] = useState(0);
  /** Name of the row being dragged over, or "" for the area outside all groups. */
  const [dropTarget, setDropTarget] = useState<string | null>(null);
  const draggedNames = useRef<string[] | null>(null);
  const anchorIndex = useRef(0);
  const [units, groups, selection] = [store.units.value, store.groups.value, store.selection.value];
  const rows = useMemo(
    () =>
      listRows(
        store.metadata.value.inputs,
        units,
        (name) => groups.has(name),
        (group) =>
          expandedByName.get(group.name) ?? group.members.length <= MAX_EXPANDED_GROUP_SIZE,
        search,
        onlyNames,
      ),
    [units, expandedByName, search, onlyNames],
  );
  const cursorIndex = Math.min(cursor, rows.length - 1);

  const scrollToRow = (index: number) => {
    const list = ref.current as HTMLElement;
    list.scrollTop = Math.min(
      index * ROW_HEIGHT,
      Math.max(list.scrollTop, (index + 1) * ROW_HEIGHT - height),
    );
    setCursor(index);
  };
  // Scroll to the row of an input that was selected in a chart.
  useEffect(() => {
    if (selection.size !== 1) return;
    const index = rows.findIndex((row) => selection.has(row.name));
    if (index >= 0) scrollToRow(index);
  }, [selection]);

  const setExpanded = (row: Row, expanded: boolean) =>
    setExpandedByName(new Map(expandedByName).set(row.name, expanded));
  const selectRange = (index: number) => {
    const range = rows.slice(
      Math.min(anchorIndex.current, index),
      Math.max(anchorIndex.current, index) + 1,
    );
    store.setSelection(range.map((row) => row.name));
  };
  const onClick = (event: MouseEvent, index: number) => {
    if (event.detail > 1) return;
    setCursor(index);
    if (event.shiftKey) return selectRange(index);
    anchorIndex.current = index;
    store.selectInput(rows[index].name, event);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const row = rows[cursorIndex];
    if (!row) return;
    const rowsPerPage = Math.floor(height / ROW_HEIGHT);
    const hasModifier = event.ctrlKey || event.metaKey;
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: rowsPerPage, PageUp: -rowsPerPage };
    const step = { ...steps, Home: -cursorIndex, End: rows.length }[event.key];
    if (step !== undefined) {
      const index = Math.max(0, Math.min(rows.length - 1, cursorIndex + step));
      scrollToRow(index);
      if (event.shiftKey) selectRange(index);
      else anchorIndex.current = index;
    } else if (event.key === "ArrowRight" || event.key === "ArrowLeft") {
      if (row.memberCount) setExpanded(row, event.key === "ArrowRight");
    } else if (event.key === " ") store.selectInput(row.name, { ctrlKey: true });
    else if (event.key === "Enter" && !event.shiftKey && !hasModifier) store.selectInput(row.name);
    else if (event.key === "a" && hasModifier) {
      // Exclude groups that are listed only because some of their members match `search`.
      const parents = new Set(rows.map((item) => item.parent));
      store.setSelection(rows.map((item) => item.name).filter((name) => !parents.has(name)));
    } else if (hasModifier || !store.isLive) return;
    else if (event.key === "g") groupSelected(store);
    else if (event.key === "s") splitSelected(store);
    else if (event.key === "F2") editSelected(store, row.name);
    else return;
    event.preventDefault();
  };

  const getDropHandlers = (name: string) => ({
    onDragOver(event: DragEvent) {
      if (!draggedNames.current) return;
      event.stopPropagation();
      if (draggedNames.current.includes(name)) return setDropTarget(null);
      event.preventDefault();
      setDropTarget(name);
    },
    onDrop(event: DragEvent) {
      if (!draggedNames.current) return;
      event.preventDefault();
      event.stopPropagation();
      store.runAction("move", { names: draggedNames.current, target: name || null });
      endDrag();
    },
  });
  const endDrag = () => {
    draggedNames.current = null;
    setDropTarget(null);
  };

  // Names are in a larger font than the charts', and share their row with an indent or a count.
  const getNameWidth = (row: Row) => (width - (row.memberCount ? 84 : row.parent ? 50 : 34)) * 0.92;
  const firstIndex = Math.max(
    0,
    Math.min(Math.floor(scrollTop / ROW_HEIGHT), rows.length) - OVERSCAN_ROWS,
  );
  const visibleRows = rows.slice(
    firstIndex,
    firstIndex + Math.ceil(height / ROW_HEIGHT) + 2 * OVERSCAN_ROWS,
  );
  return (
    <div class="gsa-list-box" data-drop={dropTarget === ""} {...getDropHandlers("")}>
      <div
        ref={ref}
        class="gsa-list"
        role="tree"
        aria-label="Inputs"
        aria-multiselectable
        aria-activedescendant={visibleRows[cursorIndex - firstIndex] && `${id}-${cursorIndex}`}
        tabIndex={0}
        onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
        onKeyDown={onKeyDown}
      >
        <div style={{ height: `${rows.length * ROW_HEIGHT}px` }} />
        {visibleRows.map((row, offset) => {
          const index = firstIndex + offset;
          const unit = row.parent ?? row.name;
          return (
            // biome-ignore lint/a11y: the tree element has the focus and handles key events
            <div
              key={`${row.parent}/${row.name}`}
              id={`${id}-${index}`}
              role="treeitem"
              aria-label={row.name}
              aria-level={row.parent ? 2 : 1}
              aria-expanded={row.expanded}
              aria-selected={selection.has(row.name)}
              data-cursor={index === cursorIndex}
              data-hover={store.hovered.value === row.name}
              data-drop={dropTarget === unit}
              title={row.name}
              style={{ top: `${index * ROW_HEIGHT}px` }}
              draggable={store.isLive}
              onClick={(event) => onClick(event, index)}
              onDblClick={() =>
                row.memberCount
                  ? store.splitGroup(row.name)
                  : store.isLive && editSelected(store, row.name)
              }
              onPointerEnter={() => {
                store.hovered.value = row.name;
              }}
              onPointerLeave={() => {
                store.hovered.value = null;
              }}
              onDragStart={(event) => {
                draggedNames.current = selection.has(row.name) ? [...selection] : [row.name];
                event.dataTransfer?.setData("text/plain", row.name);
              }}
              onDragEnd={endDrag}
              {...getDropHandlers(unit)}
            >
              <i
                class="gsa-swatch"
                style={{ background: store.getColor(unit) }}
                data-member={Boolean(row.parent)}
              />
              <span class="gsa-name">{fitName(store, row.name, getNameWidth(row))}</span>
              {row.memberCount && (
                <span
                  class="gsa-caret"
                  aria-hidden="true"
                  onClick={(event) => {
                    event.stopPropagation();
                    setExpanded(row, !row.expanded);
                  }}
                  onDblClick={(event) => event.stopPropagation()}
                >
                  {formatCount(row.memberCount)} {row.expanded ? "▾" : "▸"}
                </span>
              )}
            </div>
          );
        })}
      </div>
      {rows.length === 0 && <p class="gsa-empty">No input has that name.</p>}
      {dropTarget !== null && <p class="gsa-ungroup-hint">Drop here to stand alone</p>}
    </div>
  );
}
