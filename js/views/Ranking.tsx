import { extent, max, min } from "d3-array";
import { scaleLinear } from "d3-scale";
import { useMemo } from "preact/hooks";
import { AxisBottom } from "../marks/Axis";
import { Chart, getDotPath } from "../marks/Chart";
import { getSlotColor } from "../marks/colors";
import { formatShare, formatValue } from "../marks/format";
import { Interval } from "../marks/Interval";
import { getLegendHeight, Legend, type LegendEntry, renderSwatch } from "../marks/Legend";
import { getIndexRows } from "../marks/linked";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { fitSentence, fitText, getMaxWidth } from "../marks/text";
import type { Result } from "../protocol";
import { rankInputs } from "../ranking";
import { type Store, useStore } from "../store";
import { MethodPicker, Switch, Toolbar, useIndex, usePage } from "./controls";
import { Curve, type Effect, getCurvePoints, reduceToCurve, useEffects } from "./curves";
import { getFormatter, getIndexTitle, readIndex, readLabels } from "./indices";
import { isSeries } from "./Outputs";
import type { View } from "./view";

const INTERACTION_OPACITY = 0.42;
const SPARKLINE_WIDTH = 40;
const ROLE_DESCRIPTIONS: [pattern: RegExp, description: string][] = [
  [/^proxy/, "the model does not rely on it, but it tells of inputs that it does rely on"],
  [/./, "other inputs tell nearly the same"],
];
const MAX_ROLE_WIDTH = 190;

const renderDiamond = (x = 0) => <path class="gsa-hollow" d={`M${x},-5l4.5,5l-4.5,5l-4.5,-5z`} />;
const renderNoiseFloor = (x = 0, halfHeight = 6) => (
  <line class="gsa-noise-floor" x1={x} x2={x} y1={-halfHeight} y2={halfHeight} />
);

/** Return the values drawn over each input's bar in addition to its interval. */
function getOverlays(store: Store, result: Result, index: string) {
  const { data } = result;
  const indexers = store.indexers.value;
  const readVariable = (name: string) =>
    data.has(name) ? data.getNumbers(name, indexers) : undefined;
  const swap = store.getResult("reliance") ?? store.getResult("sobol");
  const hasReliance =
    index === "shapley" && swap?.epoch === result.epoch && swap.primaryIndex !== "ST";
  const relianceValues = hasReliance
    ? swap.data.getNumbers(swap.primaryIndex, indexers)
    : undefined;
  const hasRange = result.method === "pawn" && index === "median";
  return {
    firstOrder:
      index === "ST" && !data.has("ST_swap") && !("working_share" in data.attrs)
        ? (readVariable("S1") ?? readVariable("S"))
        : undefined,
    noiseFloor: index === result.primaryIndex ? readVariable("noise_floor") : undefined,
    minimum: hasRange ? readVariable("minimum") : undefined,
    maximum: hasRange ? readVariable("maximum") : undefined,
    getReliance:
      relianceValues && ((name: string) => relianceValues[swap?.data.indexOf("input", name) ?? -1]),
    getReplicates:
      data.has(`${index}_replicates`) && !indexers.overall
        ? (input: number) => data.getNumbers(`${index}_replicates`, { ...indexers, input })
        : undefined,
  };
}

function getLegendEntries(overlays: ReturnType<typeof getOverlays>, grey: string): LegendEntry[] {
  const legend: (LegendEntry | undefined)[] = [
    overlays.firstOrder && [renderSwatch(grey), "alone"],
    overlays.firstOrder && [renderSwatch(grey, INTERACTION_OPACITY), "with interactions"],
    overlays.getReliance && [renderSwatch(grey), "its share, split fairly with related inputs"],
    overlays.getReliance && [renderDiamond(), "how much the model itself relies on it"],
    overlays.minimum && [
      <line key="range" x1={-7} x2={7} stroke={grey} stroke-width={3} />,
      "least to most, over slices of the input",
    ],
    overlays.noiseFloor && [renderNoiseFloor(), "noise floor: what a shuffled column scores"],
    overlays.getReplicates && [<circle key="dot" r={2} />, "each replicate"],
  ];
  return legend.filter((entry) => entry !== undefined);
}

/** Metrics of the whole result, such as the surrogate's goodness of fit. */
function FitMetrics({ result: { data } }: { result: Result }) {
  const store = useStore();
  const readScalar = (name: string) =>
    data.has(name) ? data.getNumbers(name, store.indexers.value)[0] : NaN;
  const scores = data.attrs.surrogate_score as number | { data: number[] } | undefined;
  const score = typeof scores === "object" ? scores?.data[store.outputIndex.value] : scores;
  const metrics: [string, number, (value: number) => string][] = [
    ["surrogate's score", score ?? NaN, formatValue],
    ["fit, R²", readScalar("R2"), formatValue],
    ["model's own noise", readScalar("noise_share"), formatShare],
  ];
  return (
    <>
      {metrics
        .filter(([, value]) => Number.isFinite(value))
        .map(([label, value, format]) => (
          <span key={label} class="gsa-tag">
            {label} {format(value)}
          </span>
        ))}
    </>
  );
}

/** Switches between reliance and Shapley effects, which differ only with dependent inputs. */
function QuestionSwitch() {
  const store = useStore();
  const reliance = store.getResult("reliance");
  if (!reliance || reliance.data.attrs.sampling === "independent") return null;
  if (!store.isLive && !store.getResult("shapley")) return null;
  return (
    <Switch
      label="Question"
      value={store.methodKey.value ?? store.primary.value?.method ?? ""}
      choices={[
        ["reliance", "What the model relies on"],
        ["shapley", "What each input reveals"],
      ]}
      onChange={(method) => {
        const { methods } = store.settings.value;
        if (!methods.includes(method)) store.editSettings({ methods: [...methods, method] });
        store.methodKey.value = method;
      }}
    />
  );
}

function Sparkline({ effect, color }: { effect: Effect; color: string }) {
  const points = getCurvePoints(effect);
  const isFlat = effect.direction.startsWith("flat");
  const [low = 0, high = 0] = extent(points, (point) => point.mean);
  const x = scaleLinear(extent(points, (point) => point.x) as number[], [2, SPARKLINE_WIDTH - 2]);
  const y = scaleLinear([low, high], isFlat ? [0, 0] : [7, -7]);
  return <Curve effect={effect} x={x} y={y} color={color} small />;
}

function Ranking({ compact }: { compact: boolean }) {
  const store = useStore();
  const result = store.primary.value as Result;
  const { data } = result;
  const indexers = store.indexers.value;
  const [index, indexPicker] = useIndex(result);
  const { value, low, high, ranking, verdicts, roles } = useMemo(() => {
    const estimates = readIndex(data, index, indexers);
    const isPrimaryIndex = index === result.primaryIndex;
    return {
      ...estimates,
      ranking: isPrimaryIndex ? store.ranking.value : rankInputs(data, index, indexers),
      verdicts: isPrimaryIndex ? readLabels(data, "verdict", indexers) : [],
      roles: readLabels(data, "role", indexers),
    };
  }, [data, index, indexers]);
  const overlays = useMemo(
    () => getOverlays(store, result, index),
    [store.results.value, data, index, indexers],
  );
  const [names, , pager] = usePage(ranking, compact ? 6 : store.pageSize.value);
  const query = useEffects(undefined, false);
  const [effects, effectsLoaded] = [query.value?.inputs ?? [], !query.loading];
  const findEffect = (name: string) =>
    store.groups.value.has(name) ? undefined : effects.find((effect) => effect.name === name);
  const rows = names.map((name) => data.indexOf("input", name));
  const hasRoles = rows.some((i) => roles[i]);
  const rowHeight = hasRoles || overlays.getReplicates || overlays.minimum ? 30 : 26;
  const legend = getLegendEntries(overlays, getSlotColor(undefined, store.isDark.value));
  const format = getFormatter(data, index);
  // Include the top-ranked input on every page, so that bars are comparable across pages.
  const plottedValues = [data.indexOf("input", ranking[0]), ...rows].flatMap((i) => [
    ...[value[i], low[i], high[i], overlays.noiseFloor?.[i], overlays.maximum?.[i]],
    overlays.getReliance?.(data.getStrings("input")[i]),
    ...(overlays.getReplicates?.(i) ?? []),
  ]) as number[];
  const domain = [
    Math.min(0, min(plottedValues) ?? 0),
    Math.max(0, max(plottedValues) ?? 0) * 1.03,
  ];
  if (domain[0] === domain[1]) domain[1] = 1;
  const bindTooltip = (i: number, name: string) => () => {
    const [reliance, direction] = [overlays.getReliance?.(name), findEffect(name)?.direction];
    const tooltipRows = getIndexRows(store, result, i);
    if (reliance !== undefined) tooltipRows.push(["as the model uses it", formatValue(reliance)]);
    if (direction) tooltipRows.push(["the output", direction]);
    const role = ROLE_DESCRIPTIONS.find(([pattern]) => pattern.test(roles[i] ?? ""));
    if (role) tooltipRows.push([roles[i], role[1]]);
    return tooltipRows;
  };
  return (
    <>
      <Toolbar>
        <QuestionSwitch />
        <MethodPicker />
        {indexPicker}
        <FitMetrics result={result} />
        {pager}
      </Toolbar>
      <Chart
        label={`Inputs ranked by ${data.getLabel(index)}`}
        height={(width) => getLegendHeight(legend, width) + rows.length * rowHeight + 39}
      >
        {(width) => {
          const top = getLegendHeight(legend, width);
          const left = getLabelWidth(names, width);
          const directions = names.map((name) => findEffect(name)?.direction ?? "");
          const directionWidth =
            width < 640 ? 0 : Math.min(width * 0.2, Math.max(100, getMaxWidth(directions) * 0.92));
          const sparklineX =
            width -
            (width < 470 || (effectsLoaded && !names.some(findEffect))
              ? 0
              : SPARKLINE_WIDTH + directionWidth + 12);
          const formatRole = (i: number) =>
            fitSentence(
              store,
              roles[i] ?? "",
              roles[i] ? ranking.filter((name) => roles[i].endsWith(name)) : [],
              Math.min(MAX_ROLE_WIDTH, width * 0.26),
            );
          const verdictLabels = rows.flatMap((i) => [verdicts[i] ?? "", formatRole(i)]);
          const verdictX = sparklineX - getMaxWidth(verdictLabels) * 0.92 - 12;
          const valueEnd = verdictX - 12;
          const valueWidth = getMaxWidth(rows.map((i) => format(value[i]))) + 14;
          const x = scaleLinear(domain, [left, valueEnd - valueWidth]);
          const getBarProps = (barValue: number) => ({
            x: x(Math.min(0, barValue || 0)),
            width: Math.abs(x(barValue || 0) - x(0)),
            y: -7,
            height: 14,
            rx: 2,
          });
          const span: [number, number] = [top, top + rows.length * rowHeight + 2];
          return (
            <>
              <Legend entries={legend} width={width} />
              <AxisBottom
                scale={x}
                span={span}
                title={getIndexTitle(data, index)}
                format={format}
              />
              {rows.map((i, rank) => {
                const name = names[rank];
                const color = store.getColor(name);
                const [effect, reliance] = [findEffect(name), overlays.getReliance?.(name)];
                const replicates = overlays.getReplicates?.(i);
                const matters = verdicts[i] === "matters";
                return (
                  <InputRow
                    key={name}
                    {...{ name, left, width }}
                    y={top + (rank + 0.5) * rowHeight + 1}
                    height={rowHeight}
                    getTooltip={bindTooltip(i, name)}
                    value={value[i]}
                  >
                    <g class="gsa-dimmable" fill={color}>
                      <rect
                        {...getBarProps(value[i])}
                        fill-opacity={overlays.firstOrder ? INTERACTION_OPACITY : 1}
                      />
                      {overlays.firstOrder && (
                        <rect
                          {...getBarProps(Math.max(0, Math.min(overlays.firstOrder[i], value[i])))}
                        />
                      )}
                      {overlays.minimum &&
                        overlays.maximum &&
                        overlays.maximum[i] > overlays.minimum[i] && (
                          <path
                            d={`M${x(overlays.minimum[i])},11H${x(overlays.maximum[i])}`}
                            stroke={color}
                            stroke-width={3}
                          />
                        )}
                    </g>
                    {replicates && (
                      <path
                        class="gsa-dots gsa-replicates"
                        d={getDotPath(
                          replicates.length,
                          (r) => x(replicates[r]),
                          () => 11,
                        )}
                      />
                    )}
                    {overlays.noiseFloor &&
                      overlays.noiseFloor[i] > 0 &&
                      renderNoiseFloor(x(overlays.noiseFloor[i]), rowHeight / 2)}
                    {high !== value && <Interval low={x(low[i])} high={x(high[i])} y={0} />}
                    {Number.isFinite(reliance) && renderDiamond(x(reliance as number))}
                    <text
                      x={valueEnd}
                      dy="0.32em"
                      text-anchor="end"
                      class={matters ? "gsa-strong" : ""}
                    >
                      {format(value[i])}
                    </text>
                    <text x={verdictX} y={roles[i] ? -6 : 0} dy="0.32em" class="gsa-muted">
                      {verdicts[i]}
                    </text>
                    {roles[i] && (
                      <text x={verdictX} y={6} dy="0.32em" class="gsa-warning">
                        {formatRole(i)}
                      </text>
                    )}
                    {effect && sparklineX < width && verdicts[i] !== "negligible" && (
                      <g transform={`translate(${sparklineX},0)`} data-direction={effect.direction}>
                        <Sparkline effect={reduceToCurve(effect)} color={color} />
                        <text x={SPARKLINE_WIDTH + 10} dy="0.32em" class="gsa-muted">
                          {directionWidth > 0 &&
                            fitText(effect.direction, directionWidth / 0.92 + 1)}
                        </text>
                      </g>
                    )}
                  </InputRow>
                );
              })}
            </>
          );
        }}
      </Chart>
    </>
  );
}

export const rankingView: View = {
  id: "ranking",
  title: "Ranking",
  getHelp: () =>
    "A longer bar is a more important input; the whisker is its 95% interval, and the small curve shows which way.",
  isAvailable: (store) => store.primary.value !== undefined,
  getResults: (store) => [store.primary.value],
  // One output of a series can rank the inputs very differently from the others.
  getLinkedViews: (store) => (isSeries(store) ? ["outputs"] : ["position", "effects"]),
  Component: Ranking,
};
