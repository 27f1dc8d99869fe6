/** Beeswarm plot of SHAP values. Clicking a dot opens the explanation of its row. */
import { cumsum, extent } from "d3-array";
import { scaleLinear } from "d3-scale";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useQuery, useSize } from "../hooks";
import { AxisBottom } from "../marks/Axis";
import { Canvas, Chart, getPointer } from "../marks/Chart";
import { createDivergingScale, getSlotColor } from "../marks/colors";
import { createRangeFormatter, formatValue } from "../marks/format";
import { ColorBar, Legend, type LegendEntry, renderSwatch } from "../marks/Legend";
import { findNearest, getSwarmOffsets } from "../marks/layout";
import { clearHover, getIndexRows, showTooltip } from "../marks/linked";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { fitText } from "../marks/text";
import type { Result } from "../protocol";
import { rankInputs } from "../ranking";
import { useStore } from "../store";
import { Placeholder, Toolbar, usePage } from "./controls";
import { Explanation } from "./Explanation";
import { getOutputTitle } from "./indices";
import { type SwarmResponse, toDataset } from "./swarm";

const ROW_HEIGHT = 34;
/** Extra height below a nominal input's dots, for the legend of its levels. */
const LEGEND_HEIGHT = 16;
const PLOT_TOP = 40;
const MAX_DOTS = 2000;

interface Props {
  result: Result;
  modeSwitch?: ComponentChildren;
}

export function Beeswarm({ result, modeSwitch }: Props) {
  const { value, error } = useQuery<SwarmResponse>("beeswarm", {}, `${result.resultId}`);
  if (value) return <SwarmChart {...{ result, modeSwitch }} response={value} />;
  return (
    <>
      <Toolbar>{modeSwitch}</Toolbar>
      <Placeholder height={300}>
        <p role="status">{error ?? "Working it out…"}</p>
      </Placeholder>
    </>
  );
}

function SwarmChart({ result, modeSwitch, response }: Props & { response: SwarmResponse }) {
  const store = useStore();
  const { rows } = response;
  const data = useMemo(() => toDataset(response), [response]);
  const [indexers, isDark] = [store.indexers.value, store.isDark.value];
  const ranking = useMemo(
    () =>
      rankInputs(result.data, "mean_abs", indexers).filter((x) => data.indexOf("input", x) >= 0),
    [result, data, indexers],
  );
  const [names, firstRank, pager] = usePage(ranking, store.pageSize.value);
  const positions = [...(rows?.positions.data ?? [])];
  const [selectedPosition, setSelectedPosition] = useState(-1);
  const selectRow = (row: number) => setSelectedPosition(positions[row] ?? -1);
  const [hoveredRow, setHoveredRow] = useState(-1);
  const row = positions.indexOf(selectedPosition);
  const [containerRef, width] = useSize();
  const left = getLabelWidth(names, width);
  const { x, swarms } = useMemo(() => {
    const readValues = (variable: string, name: string) =>
      data
        .getNumbers(variable, { ...indexers, input: data.indexOf("input", name) })
        .slice(0, MAX_DOTS);
    const values = names.map((name) => readValues("shap_values", name));
    const [low = -1, high = 1] = extent(values.flatMap((shapValues) => [...shapValues]));
    const x = scaleLinear([low, high > low ? high : low + 1], [left + 6, width - 12]);
    const swarms = values.map((shapValues, rank) => {
      const name = names[rank];
      const px = Float64Array.from(shapValues, x);
      return {
        shapValues,
        colors: readValues("color", name),
        levels: Object.hasOwn(response.levels, name) ? response.levels[name] : undefined,
        px,
        py: getSwarmOffsets(px, rows ? 2.5 : 5, ROW_HEIGHT / 2 - 4),
      };
    });
    return { x, swarms };
  }, [ranking, firstRank, width]);
  const rowTops = cumsum([
    PLOT_TOP,
    ...swarms.map(({ levels }) => ROW_HEIGHT + (levels?.length ? LEGEND_HEIGHT : 0)),
  ]);
  const getRowCenter = (rank: number) => rowTops[rank] + ROW_HEIGHT / 2;
  const height = rowTops[names.length] + 38;
  const paint = (context: CanvasRenderingContext2D) => {
    const colorScale = createDivergingScale(isDark);
    context.globalAlpha = 0.8;
    swarms.forEach(({ colors, levels, px, py }, rank) => {
      px.forEach((position, i) => {
        const color = Number.isNaN(colors[i]) ? undefined : colors[i];
        context.fillStyle =
          levels || color === undefined ? getSlotColor(color, isDark) : colorScale(color);
        context.beginPath();
        context.arc(position, getRowCenter(rank) + py[i], rows ? 2 : 2.8, 0, 2 * Math.PI);
        context.fill();
      });
    });
  };
  const getLegendEntries = (levels: string[]) =>
    levels.map(
      (level, slot): LegendEntry => [
        renderSwatch(getSlotColor(slot, isDark)),
        fitText(level, (width - left) / levels.length - 36, levels),
      ],
    );
  const findDot = (event: MouseEvent, rank: number) => {
    const { px, py } = swarms[rank];
    return findNearest(
      px.length,
      (i) => px[i],
      (i) => getRowCenter(rank) + py[i],
      getPointer(event),
      40,
    );
  };
  const { outputs, formatOutput, rowsByOutput } = useMemo(() => {
    const outputs = rows ? [...data.getNumbers("prediction", indexers)] : [];
    const rowsByOutput = [...outputs.keys()]
      .filter((i) => !Number.isNaN(outputs[i]))
      .sort((a, b) => outputs[a] - outputs[b]);
    return {
      outputs,
      rowsByOutput,
      formatOutput: createRangeFormatter(extent(outputs) as number[]),
    };
  }, [data, indexers]);
  const showDot = (event: PointerEvent, rank: number) => {
    const [i, name, { shapValues, colors, levels }] = [
      findDot(event, rank),
      names[rank],
      swarms[rank],
    ];
    if (rows) setHoveredRow(i);
    if (i < 0) return clearHover(store);
    store.hovered.value = name;
    const tooltipRows: [string, string][] = [[`push from ${name}`, formatValue(shapValues[i])]];
    if (levels?.[colors[i]]) tooltipRows.unshift([name, levels[colors[i]]]);
    if (rows) tooltipRows.push([getOutputTitle(store), formatOutput(outputs[i])]);
    showTooltip(store, event, rows?.titles[i] ?? "Mean of five or more rows", tooltipRows);
  };
  return (
    <>
      <Toolbar>
        {modeSwitch}
        {rows && <span class="gsa-note">Click a dot to explain its row.</span>}
        {rows ? (
          <button
            type="button"
            class="gsa-link"
            onClick={() => selectRow(rowsByOutput.at(-1) ?? -1)}
          >
            Explain the highest row
          </button>
        ) : (
          <span class="gsa-note">Each dot is the mean of five rows with similar values.</span>
        )}
        {pager}
      </Toolbar>
      <div ref={containerRef} class={rows && "gsa-beeswarm"}>
        <Chart
          label="Each row's SHAP value for each input"
          height={height}
          renderCanvas={() => (
            <Canvas {...{ width, height, paint }} dependencies={[swarms, isDark]} />
          )}
        >
          {() => (
            <>
              <ColorBar
                x={width - 110}
                y={0}
                colorScale={createDivergingScale(isDark)}
                endLabels={["low", "high"]}
                title="the input's value"
              />
              <AxisBottom
                scale={x}
                span={[PLOT_TOP, height - 38]}
                title={`push on ${getOutputTitle(store)} (SHAP value)`}
              />
              {names.map((name, rank) => (
                <g key={name}>
                  <InputRow
                    {...{ name, left }}
                    width={left}
                    y={getRowCenter(rank)}
                    height={ROW_HEIGHT}
                    getTooltip={() => getIndexRows(store, result, data.indexOf("input", name))}
                  />
                  <g
                    transform={`translate(0,${rowTops[rank] + ROW_HEIGHT - 2})`}
                    data-levels={name}
                  >
                    <Legend
                      entries={getLegendEntries(swarms[rank].levels ?? [])}
                      x={left}
                      {...{ width }}
                    />
                  </g>
                  {/* biome-ignore lint/a11y/noStaticElementInteractions: the buttons provide keyboard access */}
                  <rect
                    class="gsa-brush-area"
                    data-swarm={name}
                    {...{
                      x: left,
                      y: getRowCenter(rank) - ROW_HEIGHT / 2,
                      width: width - left,
                      height: ROW_HEIGHT,
                    }}
                    onPointerMove={(event) => showDot(event, rank)}
                    onPointerLeave={() => {
                      setHoveredRow(-1);
                      clearHover(store);
                    }}
                    onClick={(event) => selectRow(findDot(event, rank))}
                  />
                  {[...new Set([row, hoveredRow])]
                    .filter((i) => Number.isFinite(swarms[rank].px[i]))
                    .map((i) => (
                      <circle
                        key={i}
                        class="gsa-ring"
                        cx={swarms[rank].px[i]}
                        cy={getRowCenter(rank) + swarms[rank].py[i]}
                        r={4}
                      />
                    ))}
                </g>
              ))}
            </>
          )}
        </Chart>
      </div>
      {rows && row >= 0 && (
        <Explanation
          {...{ result, row, formatOutput }}
          swarm={data}
          position={selectedPosition}
          title={rows.titles[row]}
          onStep={(offset) => selectRow(rowsByOutput[rowsByOutput.indexOf(row) + offset] ?? row)}
          onClose={() => selectRow(-1)}
        />
      )}
    </>
  );
}
