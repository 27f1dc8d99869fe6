import { useLayoutEffect, useRef } from "preact/hooks";
import { useStore } from "../store";

/** Renders `store.tooltip` next to the pointer, within the widget's bounds. */
export function Tooltip() {
  const tooltip = useStore().tooltip.value;
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = ref.current;
    if (!tooltip || !element?.parentElement) return;
    const frame = element.parentElement.getBoundingClientRect();
    const getOffset = (pointer: number, size: number, frameSize: number) =>
      `${Math.max(0, pointer + 14 + size > frameSize ? pointer - 14 - size : pointer + 14)}px`;
    element.style.left = getOffset(tooltip.x - frame.left, element.offsetWidth, frame.width);
    element.style.top = getOffset(tooltip.y - frame.top, element.offsetHeight, frame.height);
  }, [tooltip]);
  if (!tooltip) return null;
  return (
    <div ref={ref} class="gsa-tooltip" role="tooltip">
      <strong>{tooltip.title}</strong>
      {tooltip.rows.map(([label, value]) => (
        <div key={label}>
          <span>{label}</span>
          {value}
        </div>
      ))}
    </div>
  );
}
