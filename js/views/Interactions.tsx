import { useMemo } from "preact/hooks";
import { describeCost, usePreview } from "../editor/cost";
import { formatShare } from "../marks/format";
import type { Result, SettingsChanges } from "../protocol";
import { rankInputs } from "../ranking";
import { type Store, useStore } from "../store";
import { Switch, Toolbar } from "./controls";
import { getColumns } from "./indices";
import { HeatMap, Network } from "./PairCharts";
import { getPairs, getSelectedPair, getVisibleInputs } from "./pairs";
import { Surface } from "./Surface";
import type { View } from "./view";

const MODES: [string, string][] = [
  ["heat", "Heat map"],
  ["network", "Network"],
];

function findSecondOrderResult(store: Store): Result | undefined {
  return [store.primary.value, ...store.results.value].find((result) => result?.data.has("S2"));
}

/** Prompts to add a second-order method: Sobol for independent inputs, otherwise HDMR. */
function SecondOrderPrompt() {
  const store = useStore();
  const { methods, options } = store.settings.value;
  const isDependent = store.results.value[0].data.attrs.sampling !== "independent";
  const method = isDependent ? "hdmr" : "sobol";
  const changes: SettingsChanges = {
    methods: [...new Set([...methods, method])],
    options: isDependent
      ? options
      : { ...options, sobol: { ...options.sobol, second_order: true } },
  };
  const isRequested = methods.includes(method) && (isDependent || options.sobol?.second_order);
  const { value, error } = usePreview(
    "set_settings",
    store.isLive && !isRequested ? changes : null,
  );
  const pendingMessage =
    store.status.value.phase === "running"
      ? "Measuring the pairs…"
      : "The pairs are not measured yet.";
  return (
    <div class="gsa-toolbar gsa-prompt">
      <p>
        {isRequested ? pendingMessage : "No method here measures pairs. "}
        {error ??
          (value &&
            `${isDependent ? "HDMR" : "Sobol's second order"} does, and needs ${describeCost(store, value)}.`)}
      </p>
      {value && (
        <button type="button" onClick={() => store.editSettings(changes)}>
          Measure the pairs
        </button>
      )}
    </div>
  );
}

function Interactions({ compact = false, inReport = false }) {
  const store = useStore();
  const result = findSecondOrderResult(store);
  const indexers = store.indexers.value;
  const { pairs, ranking } = useMemo(() => {
    if (!result) return { pairs: [], ranking: store.ranking.value };
    const { data } = result;
    return { pairs: getPairs(data, indexers), ranking: rankInputs(data, "ST", indexers) };
  }, [result, indexers, store.ranking.value]);
  const selected = [...store.selection.value]
    .slice(-2)
    .filter((name) => getColumns(store, name).length);
  // A group has no axis, so the surface prefers ungrouped inputs.
  const ungroupedNames = ranking
    .slice(0, 50)
    .filter((name) => getColumns(store, name).length === 1);
  const selectedPair = getSelectedPair(
    selected,
    pairs,
    ungroupedNames.length > 1 ? ungroupedNames : ranking,
  );
  const height = compact ? 230 : 320;
  const mode = store.viewModes.value.interactions ?? "heat";
  const names = getVisibleInputs(pairs, ranking, Math.max(2, store.pageSize.value));
  const visiblePairs = pairs.filter((pair) => pair.names.every((name) => names.includes(name)));
  const props = result && { result, names, pairs: visiblePairs, selectedPair, height };
  return (
    <>
      {result && (
        <Toolbar>
          {!inReport && (
            <Switch
              label="Show"
              value={mode}
              choices={MODES}
              onChange={(nextMode) => store.setMode("interactions", nextMode)}
            />
          )}
          <span class="gsa-note">
            {pairs[0]?.significant
              ? `Strongest: ${pairs[0].names.join(" with ")}, ${formatShare(pairs[0].value)} of the variance.`
              : "No pair clearly interacts."}
          </span>
        </Toolbar>
      )}
      {!props && store.isLive && <SecondOrderPrompt />}
      <div class="gsa-auto-grid">
        {props && (inReport || mode === "heat") && <HeatMap {...props} />}
        {props && (inReport || mode === "network") && <Network {...props} />}
        <Surface names={selectedPair} height={height} />
      </div>
    </>
  );
}

export const interactionsView: View = {
  id: "interactions",
  title: "Interactions",
  getHelp(store) {
    const surfaceHelp =
      "the coloured map is the average output over two selected inputs, blank where too few rows fall.";
    if (!findSecondOrderResult(store))
      return `Where the pattern along one input changes with the other, they interact: ${surfaceHelp}`;
    return store.viewModes.value.interactions === "network"
      ? `A larger dot matters more (its halo is the interval) and a thicker line is a stronger interaction; ${surfaceHelp}`
      : `The stronger a square, the more that pair does together beyond what each does alone; ${surfaceHelp}`;
  },
  isAvailable: (store) => store.ranking.value.length > 1,
  getResults: (store) => [findSecondOrderResult(store) ?? store.primary.value],
  getLinkedViews: () => ["ranking"],
  Component: Interactions,
  reportComponents: [() => <Interactions inReport />],
};
