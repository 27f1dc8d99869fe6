/** Heat map and network charts of second-order indices. */
import { max } from "d3-array";
import { Chart } from "../marks/Chart";
import { createSequentialScale } from "../marks/colors";
import { formatShare } from "../marks/format";
import { ColorBar } from "../marks/Legend";
import {
  clearHover,
  getButtonProps,
  getIndexRows,
  getLinkedProps,
  showTooltip,
} from "../marks/linked";
import { fitName, getMaxWidth } from "../marks/text";
import type { Result } from "../protocol";
import { type Store, useStore } from "../store";
import { readIndex } from "./indices";
import type { Pair } from "./pairs";

export interface PairProps {
  result: Result;
  names: string[];
  /** The pairs whose inputs are both in `names`. */
  pairs: Pair[];
  selectedPair: string[];
  height: number;
}

/** Lower bound on the scale's maximum, so that noise does not appear significant. */
const MIN_SCALE_MAX = 0.02;

function getPairProps(store: Store, pair: Pair, selectedPair: string[]) {
  const title = pair.names.join(" × ");
  return {
    ...getButtonProps(
      () => store.setSelection(pair.names),
      pair.names.every((name) => selectedPair.includes(name)),
    ),
    "aria-label": `${title}: ${formatShare(pair.value)}`,
    tabindex: pair.significant ? 0 : -1,
    "data-pair": pair.names.join(", "),

    onPointerMove: (event: PointerEvent) =>
      showTooltip(store, event, title, [
        ["share of variance, only together", formatShare(pair.value)],
        ["95% interval", `${formatShare(pair.low)} to ${formatShare(pair.high)}`],
      ]),
    onPointerLeave: () => clearHover(store),
  };
}

function getScaleMax(pairs: Pair[]): number {
  return Math.max(MIN_SCALE_MAX, max(pairs, (pair) => pair.value) ?? 0);
}

export function HeatMap({ result, names, pairs, selectedPair, height }: PairProps) {
  const store = useStore();
  const isDark = store.isDark.value;
  const [colorScale, scaleMax] = [createSequentialScale(isDark), getScaleMax(pairs)];
  const bindTooltip = (name: string) => () =>
    getIndexRows(store, result, result.data.indexOf("input", name));
  return (
    <Chart label="Each pair's interaction, as a heat map" height={height}>
      {(width) => {
        const left = Math.min(width * 0.3, getMaxWidth(names) + 14);
        const marginBottom = Math.min(74, getMaxWidth(names) * 0.72 + 20);
        const cellCount = names.length - 1;
        const cellSize = Math.min(
          90,
          (width - left - 4) / cellCount,
          (height - marginBottom - 26) / cellCount,
        );
        const top = height - marginBottom - cellSize * cellCount;
        const renderLabel = (name: string, transform: string, maxWidth: number, anchor: string) => (
          <g key={name} transform={transform} {...getLinkedProps(store, name, bindTooltip(name))}>
            <text
              dy="0.32em"
              text-anchor={anchor}
              class={
                selectedPair.includes(name) || store.hovered.value === name ? "gsa-strong" : ""
              }
            >
              {fitName(store, name, maxWidth)}
            </text>
          </g>
        );
        const isHorizontal = getMaxWidth(names) < cellSize;
        return (
          <>
            <ColorBar
              x={Math.min(width - 112, left + cellSize * cellCount - 60)}
              y={0}
              colorScale={colorScale}
              endLabels={["0", formatShare(scaleMax)]}
              title="only together (S2)"
            />
            <g>
              {names
                .slice(1)
                .map((name, i) =>
                  renderLabel(
                    name,
                    `translate(${left - 7},${top + (i + 0.5) * cellSize})`,
                    left - 12,
                    "end",
                  ),
                )}
            </g>
            <g>
              {names
                .slice(0, -1)
                .map((name, i) =>
                  renderLabel(
                    name,
                    `translate(${left + (i + 0.5) * cellSize},${height - marginBottom + 11}) rotate(${isHorizontal ? 0 : -45})`,
                    isHorizontal ? cellSize : Math.min(marginBottom - 16, left) * 1.28,
                    isHorizontal ? "middle" : "end",
                  ),
                )}
            </g>
            {pairs.map((pair) => {
              const [column, row] = pair.names
                .map((name) => names.indexOf(name))
                .sort((a, b) => a - b);
              const fraction = pair.value / scaleMax;
              const markProps = getPairProps(store, pair, selectedPair);
              const useLightText =
                (pair.significant && fraction > (isDark ? 0.72 : 0.62)) !== isDark;
              return (
                <g
                  key={markProps["data-pair"]}
                  class="gsa-cell"
                  transform={`translate(${left + column * cellSize},${top + (row - 1) * cellSize})`}
                  {...markProps}
                >
                  <rect
                    x={1}
                    y={1}
                    width={cellSize - 2}
                    height={cellSize - 2}
                    rx={2}
                    fill={colorScale(pair.significant ? fraction : fraction / 3)}
                  />
                  {cellSize > 30 && pair.significant && (
                    <text
                      x={cellSize / 2}
                      y={cellSize / 2}
                      dy="0.32em"
                      text-anchor="middle"
                      font-size={11}
                      fill={useLightText ? "#fff" : "#10161d"}
                    >
                      {formatShare(pair.value)}
                    </text>
                  )}
                </g>
              );
            })}
          </>
        );
      }}
    </Chart>
  );
}

export function Network({ result, names, pairs, selectedPair, height }: PairProps) {
  const store = useStore();
  const { data } = result;
  const { value, high } = readIndex(data, "ST", store.indexers.value);
  const inputs = names.map((name) => data.indexOf("input", name));
  const maxRadius = Math.min(24, 170 / names.length);
  const getRadius = (total: number) =>
    Math.max(
      2.5,
      maxRadius * Math.sqrt(Math.max(0, total || 0) / (max(inputs, (i) => high[i]) || 1)),
    );
  const scaleMax = getScaleMax(pairs);
  return (
    <Chart label="Each pair's interaction, as a network" height={height}>
      {(width) => {
        const labelWidth = Math.min(width * 0.24, getMaxWidth(names));
        const layoutRadius = Math.min(
          width / 2 - labelWidth - maxRadius,
          height / 2 - maxRadius - 18,
        );
        const getDirection = (name: string) => {
          const angle = (2 * Math.PI * names.indexOf(name)) / names.length;
          return [Math.sin(angle), -Math.cos(angle)];
        };
        const getPosition = (name: string) =>
          getDirection(name).map((coordinate) => coordinate * layoutRadius);
        return (
          <g transform={`translate(${width / 2},${height / 2})`}>
            {pairs
              .filter((pair) => pair.significant)
              .map((pair) => {
                const [from, to] = pair.names.map(getPosition);
                const path = `M${from}Q${from.map((coordinate, k) => (coordinate + to[k]) * 0.25)} ${to}`;
                const markProps = getPairProps(store, pair, selectedPair);
                return (
                  <g
                    key={markProps["data-pair"]}
                    class="gsa-edge"
                    {...markProps}
                    data-hover={pair.names.includes(store.hovered.value as string)}
                  >
                    <path
                      class="gsa-line"
                      d={path}
                      stroke-width={1 + (11 * pair.value) / scaleMax}
                    />
                    <path d={path} fill="none" stroke="transparent" stroke-width={10} />
                  </g>
                );
              })}
            {names.map((name, rank) => {
              const [i, [dx, dy], color] = [inputs[rank], getDirection(name), store.getColor(name)];
              const outerRadius = getRadius(high[i]) + 5;
              const anchor = Math.abs(dx) < 0.1 ? "middle" : dx > 0 ? "start" : "end";
              return (
                <g
                  key={name}
                  transform={`translate(${getPosition(name)})`}
                  {...getLinkedProps(store, name, () => getIndexRows(store, result, i))}
                >
                  <circle class="gsa-highlight" r={outerRadius} />
                  <circle r={getRadius(value[i])} fill="var(--gsa-surface)" />
                  <g class="gsa-dimmable" fill={color}>
                    <circle r={getRadius(high[i])} fill-opacity={0.3} />
                    <circle r={getRadius(value[i])} />
                  </g>
                  <text
                    x={dx * outerRadius}
                    y={dy * (outerRadius + 4)}
                    dy="0.32em"
                    text-anchor={anchor}
                  >
                    {fitName(store, name, width / 2 - Math.abs(dx) * (layoutRadius + outerRadius))}
                  </text>
                </g>
              );
            })}
          </g>
        );
      }}
    </Chart>
  );
}
