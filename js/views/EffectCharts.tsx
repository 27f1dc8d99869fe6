/** Effect charts: one input in detail, or small multiples of the top-ranked inputs. */
import { extent, max } from "d3-array";
import { scaleLinear } from "d3-scale";
import { area, curveMonotoneY } from "d3-shape";
import { AxisBottom, AxisLeft, getRotatedHeight, getTicks, type Scale } from "../marks/Axis";
import { getRectProps } from "../marks/Brush";
import { Chart, getDotPath, getPointer } from "../marks/Chart";
import { getSlotColor } from "../marks/colors";
import { DensityCells } from "../marks/Density";
import { createRangeFormatter } from "../marks/format";
import { createInputScale } from "../marks/inputScale";
import { findNearest } from "../marks/layout";
import { clearHover, getLinkedProps, showTooltip } from "../marks/linked";
import { fitName, fitSentence, fitText, getMaxWidth, measureText } from "../marks/text";
import { useStore } from "../store";
import {
  Curve,
  describeEffect,
  type Effect,
  type Effects,
  getCurvePoints,
  reduceToCurve,
  type SliceDistribution,
} from "./curves";
import { getColumns, getOutputTitle } from "./indices";

const PLOT_TOP = 26;

function padDomain([low, high]: number[]): number[] {
  const padding = (high - low) * 0.03 || 1;
  return [low - padding, high + padding];
}

interface Props {
  effects: Effects;
  effect: Effect;
  color: string;
}

interface SliceViolinsProps extends Props {
  distribution: SliceDistribution;
  y: Scale;
  span: [left: number, right: number];
  bottom: number;
}

/** Violin plots of the output within each slice of the input, and over all rows. */
function SliceViolins({
  effects,
  effect,
  distribution,
  color,
  y,
  span: [left, right],
  bottom,
}: SliceViolinsProps) {
  const store = useStore();
  const [sliceCount, binCount] = distribution.histograms.shape;
  const sliceWidth = (right - left) / sliceCount;
  const binScale = scaleLinear([0, binCount], effects.range);
  const lines = distribution.labels.map((label) =>
    effect.levels ? [label] : label.split(/ (?=to )/),
  );
  // Truncated ranges are unreadable, so label only the extremes. Tooltips show the full range.
  const labelsOverflow =
    !effect.levels && getMaxWidth(lines.flat().filter((x) => x !== "missing")) > sliceWidth + 2;
  const lastRangeIndex = lines.findLastIndex(([label]) => label !== "missing" && label !== "all");
  const getLabelLines = (s: number) =>
    !labelsOverflow || s > lastRangeIndex
      ? lines[s]
      : s === 0
        ? ["low"]
        : s === lastRangeIndex
          ? ["high"]
          : [];
  return (
    <g class="gsa-axis" text-anchor="middle">
      <rect
        {...getRectProps({ left, right, top: PLOT_TOP - 3, bottom: bottom + 3 })}
        rx={5}
        fill="var(--gsa-panel)"
      />
      {distribution.labels.map((label, s) => {
        const shares = [...distribution.histograms.data.slice(s * binCount, (s + 1) * binCount)];
        const getHalfWidth = (share: number) =>
          (share / (max(shares) || 1)) * Math.min(sliceWidth * 0.44, 24);
        const outline = area<number>()
          .y((_, i) => y(binScale(Math.max(0, Math.min(binCount, i - 0.5)))))
          .x0((share) => -getHalfWidth(share))
          .x1(getHalfWidth)
          .curve(curveMonotoneY)([shares[0], ...shares, shares[binCount - 1]]);
        const fill = s < sliceCount - 1 ? color : getSlotColor(undefined, store.isDark.value);
        return (
          <g
            key={label}
            data-slice={label}
            transform={`translate(${left + (s + 0.5) * sliceWidth},0)`}
            onPointerMove={(event) =>
              showTooltip(store, event, label, [
                ["median output", createRangeFormatter(effects.range)(distribution.medians[s])],
              ])
            }
            onPointerLeave={() => clearHover(store)}
          >
            <rect
              x={-sliceWidth / 2}
              y={PLOT_TOP}
              width={sliceWidth}
              height={bottom - PLOT_TOP}
              fill="transparent"
            />
            <path d={outline ?? ""} fill={fill} fill-opacity={0.6} />
            <circle class="gsa-hollow" cy={y(distribution.medians[s])} r={2.6} />
            {getLabelLines(s).map((text, line) => (
              <text key={text} y={bottom + 15 + 13 * line}>
                {fitText(text, sliceWidth + 2, distribution.labels)}
              </text>
            ))}
          </g>
        );
      })}
    </g>
  );
}

export function EffectChart(props: Props & { height: number }) {
  const { effects, effect, color } = props;
  const index = effects.inputs.indexOf(effect);
  const distribution = effects.distributions?.[index];
  const density = effects.densities?.[index];
  const store = useStore();
  const { rows } = effects;
  const title = getOutputTitle(store);
  const rowValues = rows?.x[index] ?? density?.edges[0];
  // The rows come first, so that `getRowPixel` indexes them.
  const positions = Float64Array.from([...(rowValues?.data ?? []), ...effect.x.data]);
  const axisValues = { ...effect, x: { shape: [positions.length], data: positions } };
  const points = getCurvePoints(effect);
  const isAssociation = effects.kind === "marginal" && !effects.isIndependent;
  const heading = `${describeEffect(effect, title)}${isAssociation ? " (marginal)" : ""}`;
  const bounds = points.flatMap((point) => [point.mean, point.low, point.high]);
  const domain = rows
    ? effects.range
    : (extent([...(density?.edges[1].data ?? effects.range), ...bounds]) as number[]);
  const bottom = props.height - 38;
  const y = scaleLinear(padDomain(domain), [bottom, PLOT_TOP]).clamp(true);
  const left = getMaxWidth(getTicks(y, 48).map(([, label]) => label)) + 26;
  const computeLayout = (width: number) => {
    const slicesWidth = Math.min(
      width * (width < 520 ? 0.34 : 0.44),
      (distribution?.labels.length ?? 0) * 56,
    );
    const right = width - slicesWidth - 16;
    const names = effect.ordered ? [] : (effect.levels ?? []);
    return { slicesWidth, right, rotatedHeight: getRotatedHeight(names, right - left) };
  };
  return (
    <Chart
      label={`${title} against ${effect.name}`}
      height={(width) => props.height + computeLayout(width).rotatedHeight}
    >
      {(width) => {
        const { slicesWidth, right, rotatedHeight } = computeLayout(width);
        const x = createInputScale(axisValues, [left, right]);
        const onPointerMove = (event: PointerEvent) => {
          const pointer: [number, number] = [getPointer(event)[0], 0];
          const point =
            points[
              findNearest(
                points.length,
                (i) => x.getPixel(points[i].x),
                () => 0,
                pointer,
                width,
              )
            ];
          if (!point) return;
          const format = createRangeFormatter(domain);
          showTooltip(store, event, `${effect.name}: ${x.formatPosition(point.x)}`, [
            [`average ${title}`, format(point.mean)],
            [
              "95% interval",
              Number.isFinite(point.low)
                ? `${format(point.low)} to ${format(point.high)}`
                : "unknown",
            ],
          ]);
        };
        return (
          <>
            <text x={left} y={12} class="gsa-strong" data-effect={effect.name}>
              {fitSentence(store, heading, [effect.name, title], (width - left) * 0.88)}
            </text>
            {distribution && measureText(heading) * 1.14 < right - left && (
              <text class="gsa-muted" x={right + 16} y={12}>
                {fitText("the output's spread", slicesWidth)}
              </text>
            )}
            <AxisLeft scale={y} span={[left, right]} title={title} />
            <AxisBottom
              scale={x.scale}
              ticks={x.ticks}
              categorical={!effect.ordered}
              rotatedHeight={rotatedHeight}
              span={[PLOT_TOP, bottom]}
              title={effect.name}
            />
            {density && <DensityCells {...{ density, y, color }} x={x.scale} />}
            {rows ? (
              <path
                class="gsa-dots"
                d={getDotPath(rows.y.data.length, x.getRowPixel, (i) => y(rows.y.data[i]))}
                stroke={color}
                stroke-width={3.4}
                stroke-opacity={0.42}
              />
            ) : (
              <path class="gsa-guide" d={`M${left},${y(effects.mean)}H${right}`} opacity={0.5} />
            )}
            <Curve effect={effect} x={x.getPixel} y={y} color={color} />
            <rect
              {...getRectProps({ left, right, top: PLOT_TOP, bottom })}
              fill="transparent"
              onPointerMove={onPointerMove}
              onPointerLeave={() => clearHover(store)}
            />
            {distribution && (
              <SliceViolins
                {...props}
                {...{ distribution, y, bottom }}
                span={[right + 16, width]}
              />
            )}
          </>
        );
      }}
    </Chart>
  );
}

const CELL_HEIGHT = 140;

export function EffectGallery({ effects, onOpen }: { effects: Effects; onOpen?(): void }) {
  const store = useStore();
  const inputs = store.metadata.value.inputs;
  const visibleEffects = store.ranking.value
    .slice(0, 24)
    .flatMap((unit) => {
      const members = new Set(getColumns(store, unit).map((j) => inputs[j]));
      return effects.inputs
        .filter(({ name }) => members.has(name))
        .map((x) => ({ unit, effect: reduceToCurve(x) }));
    })
    .slice(0, Math.ceil(store.pageSize.value / 4) * 4);
  const means = visibleEffects.flatMap(({ effect }) =>
    getCurvePoints(effect).map((point) => point.mean),
  );
  const y = scaleLinear(padDomain(extent(means) as number[]), [CELL_HEIGHT - 30, 26]).clamp(true);
  const left = getMaxWidth(getTicks(y, 48).map(([, label]) => label)) + 26;
  const getColumnCount = (width: number) =>
    Math.max(1, Math.min(visibleEffects.length, Math.floor((width - left) / 150), 4));
  return (
    <Chart
      label="The average output along each leading input"
      height={(width) => Math.ceil(visibleEffects.length / getColumnCount(width)) * CELL_HEIGHT}
    >
      {(width) => {
        const columnCount = getColumnCount(width);
        const cellWidth = (width - left) / columnCount;
        return visibleEffects.map(({ unit, effect }, i) => {
          const x = createInputScale(effect, [10, cellWidth - 26]);
          const categorical = !effect.ordered && x.ticks.length <= 4;
          const tooltipRows: [string, string][] = [[getOutputTitle(store), effect.direction]];
          if (effect.otherDirection) {
            const otherKind = effects.kind === "ale" ? "marginal" : "the model's own";
            tooltipRows.push([otherKind, effect.otherDirection]);
          }
          const markProps = {
            ...getLinkedProps(store, effect.name, () => tooltipRows),
            onDblClick() {
              store.setSelection([effect.name]);
              onOpen?.();
            },
          };
          return (
            <g
              key={effect.name}
              transform={`translate(0,${Math.floor(i / columnCount) * CELL_HEIGHT})`}
            >
              {i % columnCount === 0 && (
                <AxisLeft scale={y} span={[left, left]} title={getOutputTitle(store)} />
              )}
              <g transform={`translate(${left + (i % columnCount) * cellWidth},0)`} {...markProps}>
                <rect
                  class="gsa-highlight"
                  x={1}
                  y={1}
                  width={cellWidth - 4}
                  height={CELL_HEIGHT - 6}
                  rx={6}
                />
                <text x={8} y={16} class="gsa-strong">
                  {fitName(store, effect.name, cellWidth - 28)}
                </text>
                <path
                  class="gsa-guide"
                  d={`M8,${y(effects.mean)}H${cellWidth - 26}`}
                  opacity={0.5}
                />
                <AxisBottom
                  scale={x.scale}
                  ticks={x.ticks}
                  categorical={categorical}
                  span={[24, CELL_HEIGHT - 26]}
                />
                <Curve effect={effect} x={x.getPixel} y={y} color={store.getColor(unit)} />
              </g>
            </g>
          );
        });
      }}
    </Chart>
  );
}
