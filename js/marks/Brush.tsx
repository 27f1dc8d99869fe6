import { useRef, useState } from "preact/hooks";
import { useStore } from "../store";
import { getPointer } from "./Chart";
import type { Box } from "./layout";
import { clearHover, getSelectableNames, selectMark } from "./linked";

interface Props {
  frame: Box;
  /** Whether the brush always spans the full height of `frame`. */
  horizontal?: boolean;
  /** Return the names of the inputs inside `box`. */
  findInBox(box: Box): string[];
  /** Return the name of the input at `point`, or null. May also set the tooltip. */
  findAtPoint(point: [number, number], event: PointerEvent): string | null;
}

const MIN_DRAG_PIXELS = 4;

/** An overlay on which dragging selects the enclosed inputs; hover and click use the nearest. */
export function Brush({ frame, horizontal, findInBox, findAtPoint }: Props) {
  const store = useStore();
  const dragStart = useRef<{ point: [number, number]; baseSelection: string[] } | null>(null);
  const [box, setBox] = useState<Box | null>(null);
  const updateHover = (event: PointerEvent) => {
    const name = findAtPoint(getPointer(event), event);
    if (name === null) clearHover(store);
    else store.hovered.value = name;
    return name;
  };
  const onPointerMove = (event: PointerEvent) => {
    if (!dragStart.current) return void updateHover(event);
    const [[x0, y0], [x1, y1]] = [dragStart.current.point, getPointer(event)];
    if (!box && Math.hypot(x1 - x0, y1 - y0) < MIN_DRAG_PIXELS) return;
    const nextBox = {
      left: Math.max(frame.left, Math.min(x0, x1)),
      right: Math.min(frame.right, Math.max(x0, x1)),
      top: horizontal ? frame.top : Math.max(frame.top, Math.min(y0, y1)),
      bottom: horizontal ? frame.bottom : Math.min(frame.bottom, Math.max(y0, y1)),
    };
    clearHover(store);
    setBox(nextBox);
    // Update only the local signal. The selection is sent to the kernel when the drag ends.
    const names = findInBox(nextBox).flatMap((name) => getSelectableNames(store, name));
    store.selection.value = new Set([...dragStart.current.baseSelection, ...names]);
  };
  const onPointerUp = (event: PointerEvent) => {
    if (!dragStart.current) return;
    dragStart.current = null;
    setBox(null);
    if (box) return store.setSelection(store.selection.value);
    const name = updateHover(event);
    if (name === null) store.setSelection([]);
    else selectMark(store, name, event);
  };
  return (
    <>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: the input list provides keyboard access */}
      <rect
        class="gsa-brush-area"
        {...getRectProps(frame)}
        onPointerDown={(event) => {
          if (event.button !== 0) return;
          const isAdditive = event.ctrlKey || event.metaKey || event.shiftKey;
          dragStart.current = {
            point: getPointer(event),
            baseSelection: isAdditive ? [...store.selection.value] : [],
          };
          event.currentTarget.setPointerCapture(event.pointerId);
        }}
        onPointerMove={onPointerMove}
        onPointerUp={onPointerUp}
        onPointerCancel={onPointerUp}
        onPointerLeave={() => clearHover(store)}
        onDblClick={() => store.hovered.value && store.splitGroup(store.hovered.value)}
      />
      {box && <rect class="gsa-brush" {...getRectProps(box)} />}
    </>
  );
}

export function getRectProps({ left, top, right, bottom }: Box) {
  return { x: left, y: top, width: Math.max(0, right - left), height: Math.max(0, bottom - top) };
}
