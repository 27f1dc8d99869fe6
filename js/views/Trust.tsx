import type { ComponentChildren } from "preact";
import type { Dataset } from "../dataset";
import { useStore } from "../store";
import { getOutputTitle } from "./indices";
import { QueryStatus, useCostedQuery } from "./queries";
import {
  type ParityData,
  ParityPlot,
  type RealismDensities,
  RealismDensity,
  RealismScatter,
  ResamplingCurves,
  StabilityPlot,
} from "./TrustCharts";
import type { View } from "./view";

interface CheckResult {
  key: string;
  title: string;
  level: "good" | "doubtful" | "bad" | "skipped";
  message: string;
  data: Dataset;
  /** Built by `gsa_widgets/plotting/trust.py`, for the checks that compare rows. */
  plot: ParityData | RealismDensities | null;
}

const LEVEL_LABELS = { good: "✓ good", doubtful: "? doubtful", bad: "✕ bad", skipped: "skipped" };

const CHART_RENDERERS: Record<string, (check: CheckResult) => ComponentChildren> = {
  realism: ({ data: { attrs }, plot }) =>
    plot ? (
      <RealismDensity {...(plot as RealismDensities)} />
    ) : (
      <RealismScatter initialPair={[attrs.x, attrs.y] as string[]} />
    ),
  surrogate: ({ data, plot }) => (
    <ParityPlot
      {...(plot as ParityData)}
      titles={
        data.attrs.kind === "leave_one_out"
          ? ["the model's output", "predicted without that run"]
          : ["observed, in held-out rows", "the surrogate's answer"]
      }
      binary={data.attrs.kind === "probability"}
    />
  ),
  stability: ({ data }) => <StabilityPlot data={data} dim="seed" />,
  agreement: ({ data }) => <StabilityPlot data={data} dim="method" />,
  descriptive: ({ data }) => <ResamplingCurves data={data} />,
  shap: ({ plot }) => (
    <ParityPlot {...(plot as ParityData)} titles={["exact Shapley value", "sampled SHAP value"]} />
  ),
};

function LevelBadge({ level }: Pick<CheckResult, "level">) {
  return (
    <span class="gsa-level" data-level={level}>
      {LEVEL_LABELS[level]}
    </span>
  );
}

function CheckCard({ check }: { check: CheckResult }) {
  return (
    <div class="gsa-check" data-check={check.key}>
      <LevelBadge level={check.level} />
      <strong>{check.title}</strong>
      <p class="gsa-note">{check.message}</p>
      {CHART_RENDERERS[check.key]?.(check)}
    </div>
  );
}

function Trust() {
  const store = useStore();
  const query = useCostedQuery<{ summary: string; checks: CheckResult[] }>("trust", {});
  const needsFit = !query.value && store.getResult("emulator");
  const fit = useCostedQuery<CheckResult>("leave_one_out", needsFit ? {} : null).value;
  if (!query.value) {
    return (
      <div class="gsa-auto-grid">
        {fit && <CheckCard check={fit} />}
        <QueryStatus
          query={query}
          height={160}
          prompt={[
            "Check whether the rows are realistic, and whether the ranking holds over seeds, over methods and in use.",
            "Run the checks",
            "It needs at most",
          ]}
        />
        {store.metadata.value.hasData && (
          <div class="gsa-check">
            <RealismScatter />
          </div>
        )}
      </div>
    );
  }
  const { summary, checks } = query.value;
  const completedChecks = checks.filter(({ level }) => level !== "skipped");
  return (
    <>
      <p class="gsa-check-summary">
        {summary}
        {store.outputs.value.length > 1 &&
          ` They rank the inputs over all outputs together, not for ${getOutputTitle(store)} alone.`}
      </p>
      <div class="gsa-auto-grid">
        {completedChecks.map((check) => (
          <CheckCard key={check.key} check={check} />
        ))}
      </div>
      {checks
        .filter((check) => !completedChecks.includes(check))
        .map(({ key, title, level, message }) => (
          <p key={key} class="gsa-note gsa-skipped" data-check={key}>
            <LevelBadge level={level} />
            <strong>{title}.</strong> {message}
          </p>
        ))}
    </>
  );
}

export const trustView: View = {
  id: "trust",
  title: "Trust",
  getHelp: () =>
    "Each check tests one way in which the ranking could mislead, and says in a sentence what it found.",
  isAvailable: (store) => store.primary.value !== undefined,
  Component: Trust,
};
