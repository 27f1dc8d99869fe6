import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { fitName } from "../marks/text";
import type { Result } from "../protocol";
import { type Store, useStore } from "../store";
import { Beeswarm } from "./Beeswarm";
import { Picker, Switch, Toolbar } from "./controls";
import {
  describeDisagreement,
  type EffectKind,
  type Effects as EffectsResponse,
  MORE_ROWS_PROMPT,
  MORE_STEPS_PROMPT,
  useEffects,
} from "./curves";
import { EffectChart, EffectGallery } from "./EffectCharts";
import { getColumns } from "./indices";
import { type CostedQuery, QueryStatus } from "./queries";
import type { View } from "./view";

const MAX_MEMBERS = 200;
const SHAP_HELP = "Each dot is placed by how far that input pushes the output up or down.";

const PROMPTS = { ale: MORE_STEPS_PROMPT, marginal: MORE_ROWS_PROMPT };

interface Curves {
  kind: EffectKind;
  query: CostedQuery<EffectsResponse>;
}

/** Query the chosen kind of curve. By default, the model's own unless it cannot be measured. */
function useCurves(): Curves {
  const store = useStore();
  const chosenKind = store.viewModes.value.effectKind as EffectKind | undefined;
  const own = useEffects(undefined, chosenKind !== "marginal");
  const hasFailed = own.error && !own.loading && store.status.value.phase !== "running";
  const isUnavailable = hasFailed || (own.cost && !store.isLive);
  const kind = chosenKind ?? (isUnavailable ? "marginal" : "ale");
  const marginal = useEffects(kind === "marginal" ? undefined : null, true, "marginal");
  return { kind, query: kind === "ale" ? own : marginal };
}

function KindSwitch({ kind, query }: Curves) {
  const store = useStore();
  if (kind === "ale" && query.value?.isIndependent) return null;
  return (
    <Switch
      label="Curve"
      value={kind}
      choices={[
        ["ale", "The model's own"],
        ["marginal", "Marginal"],
      ]}
      onChange={(nextKind) => store.setMode("effectKind", nextKind)}
    />
  );
}

function SingleEffect({
  compact,
  modeSwitch,
}: {
  compact: boolean;
  modeSwitch?: ComponentChildren;
}) {
  const store = useStore();
  const inputs = store.metadata.value.inputs;
  const selectedUnit = [...store.selection.value].findLast(
    (name) => getColumns(store, name).length,
  );
  const unit = selectedUnit ?? store.ranking.value[0];
  const members = getColumns(store, unit)
    .slice(0, MAX_MEMBERS)
    .map((j) => inputs[j]);
  const [member, setMember] = useState("");
  const name = members.includes(member) ? member : members[0];
  const { kind, query: defaultQuery } = useCurves();
  const findEffect = (query: typeof defaultQuery) =>
    query.value?.inputs.find((x) => x.name === name);
  const needsExtraQuery = name && defaultQuery.value && !findEffect(defaultQuery);
  const extraQuery = useEffects(needsExtraQuery ? [name] : null, true, kind);
  const query = needsExtraQuery ? extraQuery : defaultQuery;
  const effect = findEffect(query);
  const height = compact ? 215 : 300;
  return (
    <>
      <Toolbar>
        {modeSwitch}
        <KindSwitch {...{ kind, query }} />
        {members.length > 1 && (
          <span class="gsa-note gsa-truncated">Within {fitName(store, unit, 170)}:</span>
        )}
        <Picker
          label="Member of the group"
          value={name}
          choices={members.map((x) => [x, x])}
          onChange={setMember}
        />
      </Toolbar>
      {query.value && effect ? (
        <EffectChart effects={query.value} {...{ effect, height }} color={store.getColor(unit)} />
      ) : (
        <QueryStatus query={query} height={height} prompt={PROMPTS[kind]} />
      )}
      {effect?.otherDirection && (
        <p class="gsa-note gsa-caption" data-disagreement={name}>
          {describeDisagreement(effect, kind)}
        </p>
      )}
    </>
  );
}

function AllEffects({ modeSwitch, onOpen }: { modeSwitch?: ComponentChildren; onOpen?(): void }) {
  const { kind, query } = useCurves();
  const disputed = query.value?.inputs.filter((x) => x.otherDirection).map((x) => x.name) ?? [];
  return (
    <>
      {modeSwitch && (
        <Toolbar>
          {modeSwitch}
          <KindSwitch {...{ kind, query }} />
        </Toolbar>
      )}
      {query.value ? (
        <EffectGallery effects={query.value} onOpen={onOpen} />
      ) : (
        <QueryStatus query={query} height={300} prompt={PROMPTS[kind]} />
      )}
      {disputed.length > 0 && (
        <p class="gsa-note gsa-caption">
          The model's own and the marginal curves disagree for {disputed.join(", ")}.
        </p>
      )}
    </>
  );
}

function getMode(store: Store): string {
  const mode = store.viewModes.value.effects ?? "one";
  return mode === "shap" && !store.getResult("shap") ? "one" : mode;
}

function Effects({ compact }: { compact: boolean }) {
  const store = useStore();
  const shap = store.getResult("shap");
  // The lower pane always shows the selected input.
  const mode = compact ? "one" : getMode(store);
  const choices: [string, string][] = [["one", "One input"]];
  if (store.metadata.value.inputs.length > 1) choices.push(["all", "Side by side"]);
  if (shap) choices.push(["shap", "Row by row (SHAP)"]);
  const setMode = (nextMode: string) => store.setMode("effects", nextMode);
  const modeSwitch = !compact && (
    <Switch label="Show" value={mode} {...{ choices }} onChange={setMode} />
  );
  if (mode === "one") return <SingleEffect compact={compact} modeSwitch={modeSwitch} />;
  if (mode === "shap") return <Beeswarm result={shap as Result} modeSwitch={modeSwitch} />;
  return <AllEffects modeSwitch={modeSwitch} onOpen={() => setMode("one")} />;
}

function ReportEffects() {
  const store = useStore();
  const shap = store.getResult("shap");
  return (
    <>
      <SingleEffect compact={false} />
      {store.metadata.value.inputs.length > 1 && (
        <>
          <p class="gsa-note gsa-caption">
            The leading inputs' curves, on one scale. Click one to see it above.
          </p>
          <AllEffects />
        </>
      )}
      {shap && <p class="gsa-note gsa-caption">{SHAP_HELP}</p>}
      {shap && <Beeswarm result={shap} />}
    </>
  );
}

export const effectsView: View = {
  id: "effects",
  title: "Effects",
  getHelp(store) {
    const mode = store.viewId.value === "effects" ? getMode(store) : "one";
    if (mode === "shap") return SHAP_HELP;
    if ((store.primary.value?.data.attrs.sampling ?? "independent") !== "independent") {
      return "The model's own curve changes one input and keeps the others. The marginal curve averages the rows, where related inputs move along.";
    }
    return mode === "all"
      ? "Each curve is the average output as one input changes, all on the same scale."
      : `${store.isLive ? "Small dots" : "Shaded cells or small dots"} are rows, and the curve or the large dots their average.`;
  },
  isAvailable: (store) => store.primary.value !== undefined,
  getResults: (store) => [store.primary.value],
  getLinkedViews: () => ["ranking"],
  Component: Effects,
  reportComponents: [ReportEffects],
};
