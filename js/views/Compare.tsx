import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { Chart } from "../marks/Chart";
import { formatPlural } from "../marks/format";
import { getLabelWidth, InputRow } from "../marks/Rows";
import { fitText, measureText } from "../marks/text";
import type { Result } from "../protocol";
import { type Store, type TooltipData, useStore } from "../store";
import { createRankLookup, findDisagreement } from "./agreement";
import { Switch, Toolbar, usePage } from "./controls";
import { formatEstimate, getFormatter, getSymbol, readIndex } from "./indices";
import { SamplingComparison } from "./SamplingComparison";
import type { View } from "./view";

const ROW_HEIGHT = 28;

function MethodComparison({
  compact = false,
  modeSwitch,
}: {
  compact?: boolean;
  modeSwitch?: ComponentChildren;
}) {
  const store = useStore();
  const [results, ranking] = [store.results.value, store.ranking.value];
  // Methods are comparable only on the same output, and some cannot rank all outputs together.
  const indexers = useMemo(
    () =>
      results.every(({ data }) => data.hasOverallRanking())
        ? store.indexers.value
        : { output: store.outputIndex.value },
    [results, store.indexers.value],
  );
  const rankLookups = useMemo(
    () => results.map((result) => createRankLookup(result, indexers)),
    [results, indexers],
  );
  const [names, , pager] = usePage(ranking, compact ? 6 : store.pageSize.value);
  // Ranks are comparable only between results with the same number of inputs or groups.
  const getInputCount = (result?: Result) => result?.data.getStrings("input").length;
  const rows = names.map((name) => {
    const cells = rankLookups.map((getRankInfo) => getRankInfo(name));
    const comparableCells = cells.filter(
      (_, m) => getInputCount(results[m]) === getInputCount(store.primary.value),
    );
    return {
      name,
      cells,
      primaryCell: cells[results.indexOf(store.primary.value as Result)],
      disagreement: findDisagreement(comparableCells),
    };
  });
  const disagreementCount = rows.filter(({ disagreement }) => disagreement).length;
  const ignoresDependence =
    store.metadata.value.hasData &&
    store.settings.value.sampling === "independent" &&
    results.every(({ data }) => data.attrs.sampling === "independent");
  const titles = results.map(({ method }) => store.getMethod(method).title);
  // Use the title word that starts with the method key: "Forest" rather than "Random".
  const getShortTitle = (m: number) => {
    const words = titles[m].split(" ");
    const word =
      words.find((candidate) => candidate.toLowerCase().startsWith(results[m].method)) ?? words[0];
    return word[0].toUpperCase() + word.slice(1);
  };
  const getTooltip = ({ cells, disagreement }: (typeof rows)[0]): TooltipData["rows"] => [
    ...cells.flatMap((cell, m): TooltipData["rows"] => {
      if (!cell) return [];
      const { data, primaryIndex } = results[m];
      const index = readIndex(data, primaryIndex, { ...indexers, input: cell.input });
      return [
        [
          `${titles[m]}: ${cell.verdict}`,
          formatEstimate(index, 0, getFormatter(data, primaryIndex)),
        ],
      ];
    }),
    ["the methods", disagreement ? `differ on its ${disagreement}` : "agree"],
  ];
  const computeLayout = (width: number) => {
    const left = getLabelWidth(names, width);
    const flagWidth = width < 620 ? 14 : 62;
    const cellWidth = Math.min(190, (width - left - flagWidth) / results.length);
    return { left, cellWidth, flagWidth, top: cellWidth < 60 ? 62 : 36 };
  };
  return (
    <>
      <Toolbar>
        {modeSwitch}
        <span class="gsa-note" role="status">
          {disagreementCount
            ? `The methods differ on ${formatPlural(disagreementCount, "input")} here.`
            : "The methods agree here, within their intervals."}
          {ignoresDependence && " All use independent rows, so none can reveal a proxy."}
        </span>
        {pager}
      </Toolbar>
      <Chart
        label="Each input's rank by each method"
        height={(width) => computeLayout(width).top + rows.length * ROW_HEIGHT + 4}
      >
        {(width) => {
          const { left, cellWidth, flagWidth, top } = computeLayout(width);
          const trackWidth = Math.max(0, cellWidth - 30);
          return (
            <>
              {results.map(({ method, data, primaryIndex }, m) => (
                <g key={method} transform={`translate(${left + m * cellWidth},0)`}>
                  {cellWidth < 60 ? (
                    <text transform={`translate(10,${top - 6}) rotate(-48)`}>
                      {fitText(getShortTitle(m), 70)}
                    </text>
                  ) : (
                    <>
                      <text y={13} class={cellWidth < 84 ? "" : "gsa-strong"}>
                        {fitText(cellWidth < 130 ? getShortTitle(m) : titles[m], cellWidth - 4)}
                      </text>
                      <text y={28} class="gsa-muted">
                        {measureText(data.getLabel(primaryIndex)) > cellWidth
                          ? fitText(getSymbol(primaryIndex), cellWidth + 2)
                          : data.getLabel(primaryIndex)}
                      </text>
                    </>
                  )}
                </g>
              ))}
              {rows.map((row, rank) => (
                <InputRow
                  key={row.name}
                  name={row.name}
                  {...{ left, width }}
                  y={top + (rank + 0.5) * ROW_HEIGHT}
                  height={ROW_HEIGHT}
                  getTooltip={() => getTooltip(row)}
                >
                  {row.cells.map((rankInfo, m) => (
                    <g
                      key={results[m].method}
                      transform={`translate(${left + m * cellWidth},0)`}
                      data-rank={rankInfo?.rank}
                    >
                      <text
                        x={13}
                        dy="0.32em"
                        text-anchor="end"
                        class={
                          row.disagreement && findDisagreement([row.primaryCell, rankInfo])
                            ? "gsa-rank-mismatch"
                            : "gsa-muted"
                        }
                      >
                        {!rankInfo ? "–" : rankInfo.rank > 99 ? "··" : rankInfo.rank}
                      </text>
                      {rankInfo && (
                        <g class="gsa-dimmable" fill={store.getColor(row.name)}>
                          <rect
                            x={18}
                            y={-7}
                            width={trackWidth}
                            height={14}
                            rx={2}
                            fill="var(--gsa-muted)"
                            fill-opacity={0.1}
                          />
                          <rect
                            x={18}
                            y={-7}
                            width={trackWidth * rankInfo.share}
                            height={14}
                            rx={2}
                            fill-opacity={rankInfo.verdict === "matters" ? 1 : 0.4}
                          />
                        </g>
                      )}
                    </g>
                  ))}
                  {row.disagreement && (
                    <text
                      x={left + results.length * cellWidth}
                      dy="0.32em"
                      class="gsa-warning"
                      data-disagreement={row.disagreement}
                    >
                      ≠ {flagWidth > 20 && row.disagreement}
                    </text>
                  )}
                </InputRow>
              ))}
            </>
          );
        }}
      </Chart>
    </>
  );
}

function getModeChoices(store: Store): [string, string][] {
  const isDependent = store.primary.value?.data.attrs.sampling === "data";
  const choices: [string, string][] = [];
  if (store.results.value.length > 1) choices.push(["methods", "Methods"]);
  if (store.isLive && store.primary.value && (isDependent || store.metadata.value.hasData)) {
    choices.push(["sampling", "Independent or data-like rows"]);
  }
  return choices;
}

function getMode(store: Store): string | undefined {
  const modes = getModeChoices(store).map(([mode]) => mode);
  return modes.find((mode) => mode === store.viewModes.value.compare) ?? modes[0];
}

function Compare({ compact }: { compact: boolean }) {
  const store = useStore();
  const mode = getMode(store) as string;
  const modeSwitch = (
    <Switch
      label="Compare"
      value={mode}
      choices={getModeChoices(store)}
      onChange={(nextMode) => store.setMode("compare", nextMode)}
    />
  );
  const Mode = mode === "methods" ? MethodComparison : SamplingComparison;
  return <Mode compact={compact} modeSwitch={modeSwitch} />;
}

export const compareView: View = {
  id: "compare",
  title: "Compare",
  getHelp: (store) =>
    getMode(store) === "methods"
      ? "Each column is one method's ranking, solid where the input matters; bold ranks differ from the leading method's by more than the intervals explain."
      : "Where the two dots lie far apart, an input's importance depends on how it goes with the others in the data.",
  isAvailable: (store) => getMode(store) !== undefined,
  getLinkedViews: () => ["effects"],
  Component: Compare,
};
