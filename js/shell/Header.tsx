import { formatCount, formatDuration, formatPlural } from "../marks/format";
import { OVERALL_OUTPUT, useStore } from "../store";
import { EXPORTS } from "./exports";
import { Menu } from "./Menu";

const MIN_ETA_SECONDS = 5;

export function OutputPicker() {
  const store = useStore();
  const outputs = store.outputs.value;
  const titles = store.primary.value?.outputTitles ?? [];
  if (outputs.length < 2) return titles[0] && <span class="gsa-output gsa-tag">{titles[0]}</span>;
  return (
    <select
      class="gsa-output"
      aria-label="Output on show"
      value={store.isOverall.value ? OVERALL_OUTPUT : outputs[store.outputIndex.value]}
      onChange={(event) => {
        store.outputLabel.value = event.currentTarget.value;
      }}
    >
      {store.primary.value?.data.hasOverallRanking() && (
        <option value={OVERALL_OUTPUT}>All outputs</option>
      )}
      {outputs.map((label, k) => (
        <option key={label} value={label}>
          {titles[k]}
        </option>
      ))}
    </select>
  );
}

function Progress() {
  const store = useStore();
  const {
    phase,
    method,
    progress,
    evaluationCount,
    runsPerSecond,
    device,
    cost,
    completedRunCount,
  } = store.status.value;
  const { source } = store.metadata.value;
  const isRunning = phase === "running";
  const statusParts =
    evaluationCount > 0 || source === "model" ? [formatPlural(evaluationCount, "model run")] : [];
  if (runsPerSecond && source === "model") {
    const rate =
      runsPerSecond < 1
        ? `${formatDuration(1 / runsPerSecond)} each`
        : `${formatCount(Number(runsPerSecond.toPrecision(2)))}/s`;
    statusParts.push(device === "cpu" ? rate : `${rate} on ${device}`);
    const remainingSeconds =
      isRunning && cost ? (cost.runCount - completedRunCount) / runsPerSecond : 0;
    if (remainingSeconds > MIN_ETA_SECONDS)
      statusParts.push(
        `${cost?.isExact ? "about" : "up to"} ${formatDuration(remainingSeconds)} left`,
      );
  }
  return (
    <>
      <span class="gsa-status">
        {store.kernelBusy.value ? (
          <span role="status">Waiting for the kernel…</span>
        ) : (
          statusParts.join(" · ")
        )}
      </span>
      {isRunning && (
        <>
          <progress
            aria-label="Progress"
            title={method ? store.getMethod(method).title : undefined}
            value={progress}
          />
          <button type="button" onClick={() => store.runAction("stop")}>
            Stop
          </button>
        </>
      )}
      {phase === "stopped" && (
        <button type="button" class="gsa-primary" onClick={() => store.runAction("resume")}>
          Resume
        </button>
      )}
    </>
  );
}

export function Header() {
  const store = useStore();
  return (
    <div class="gsa-header">
      <strong class="gsa-title">{store.metadata.value.title}</strong>
      <OutputPicker />
      {store.host.isConnected.value ? <Progress /> : <span class="gsa-status">Disconnected</span>}
      <Menu label="Export" items={EXPORTS} />
    </div>
  );
}
