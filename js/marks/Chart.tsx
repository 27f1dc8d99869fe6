import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSize } from "../hooks";
import "./marks.css";

type RenderFunction = (width: number) => ComponentChildren;

interface Props {
  /** Accessible name of the chart. */
  label: string;
  height: number | ((width: number) => number);
  /** Renders a `Canvas` layer beneath the SVG, for dense marks. */
  renderCanvas?: RenderFunction;
  children: RenderFunction;
}

/** An SVG that fills the pane's width. Image export includes each such SVG and each canvas. */
export function Chart({ label, height, renderCanvas, children }: Props) {
  const [ref, width] = useSize();
  const pixelHeight = typeof height === "number" ? height : height(width);
  return (
    <div ref={ref} class="gsa-chart-box" style={{ height: `${pixelHeight}px` }}>
      {width > 0 && renderCanvas?.(width)}
      {width > 0 && (
        <svg class="gsa-chart" width={width} height={pixelHeight} role="group" aria-label={label}>
          {children(width)}
        </svg>
      )}
    </div>
  );
}

/** Defers rendering until the width is known and the page has painted, to avoid blocking it. */
export function DeferredChart({ height, children }: { height: number; children: RenderFunction }) {
  const [ref, width] = useSize();
  const [painted, setPainted] = useState(false);
  useEffect(() => setPainted(true), []);
  return (
    <div ref={ref} style={{ minHeight: `${height}px` }}>
      {painted && width > 0 && children(width)}
    </div>
  );
}

interface CanvasProps {
  width: number;
  height: number;
  paint(context: CanvasRenderingContext2D): void;
  /** The canvas is repainted only when its size or one of these values changes. */
  dependencies: unknown[];
}

export function Canvas({ width, height, paint, dependencies }: CanvasProps) {
  const ref = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const canvas = ref.current as HTMLCanvasElement;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const context = canvas.getContext("2d") as CanvasRenderingContext2D;
    context.scale(devicePixelRatio, devicePixelRatio);
    paint(context);
  }, [width, height, ...dependencies]);
  const style = { width: `${width}px`, height: `${height}px` };
  return <canvas ref={ref} class="gsa-canvas" style={style} />;
}

/** Return one SVG path of `count` dots. It requires the class `gsa-dots` and a stroke. */
export function getDotPath(
  count: number,
  x: (i: number) => number,
  y: (i: number) => number,
): string {
  let path = "";
  for (let i = 0; i < count; i++) {
    const [px, py] = [x(i), y(i)];
    if (Number.isFinite(px + py)) path += `M${px.toFixed(1)},${py.toFixed(1)}h0`;
  }
  return path;
}

/** Return the pointer position relative to the SVG that contains the event's target. */
export function getPointer(event: MouseEvent): [x: number, y: number] {
  const box = ((event.currentTarget as Element).closest("svg") as Element).getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}
