"""The model runs and the time needed to bring a study's results up to a configuration."""

from typing import Any, NamedTuple

from ..evaluation.noise_probes import FIRST_ROW_COUNT
from ..methods.method import sum_runs
from ..methods.request import Request
from ..study import Study
from .config import ExplorerConfig, get_completed_size

#: An exact count builds the design. That is worthwhile if evaluating it takes this long,
_SLOW_MODEL_SECONDS = 3
#: or if it has independent rows and at most this many cells; but never for more runs than this.
_MAX_CHEAP_CELLS, _MAX_COUNTED_RUNS = 20_000_000, 3_000_000

#: Each method's last two analysis times per unit of ``n``, excluding model evaluation.
AnalysisTimings = dict[str, list[float]]


class CostEstimate(NamedTuple):
    """New model runs (an upper bound unless ``is_exact``), and the time including analysis."""

    run_count: int
    seconds: float | None
    is_exact: bool = True

    def serialize(self) -> dict[str, Any]:
        return {"runCount": self.run_count, "seconds": self.seconds, "isExact": self.is_exact}


def estimate_cost(
    study: Study, config: ExplorerConfig, timings: AnalysisTimings, count_exactly: bool = True
) -> CostEstimate:
    """Estimate the cost. With ``count_exactly=False``, return an upper bound at once."""
    run_counts = []
    is_exact, analysis_seconds = True, 0.0
    for key, request in config.build_requests(study).items():
        if get_completed_size(study, request) == request.n:
            continue
        run_count, is_counted = count_new_runs(study, request, count_exactly, config.budget)
        run_counts.append((request.method, run_count))
        is_exact &= is_counted
        if len(timings.get(key, ())) > 1:  # The first time includes imports.
            analysis_seconds += timings[key][-1] * request.n
    run_count, per_run = sum_runs(run_counts), study.seconds_per_run
    if config.budget is not None and run_count:  # One check for each method, and for one preview.
        run_count += _count_edit_probes(study) * (len(run_counts) + 1)
    seconds = run_count * (per_run or 0) + analysis_seconds
    is_timed = per_run is not None or not run_count
    return CostEstimate(run_count, seconds if is_timed else None, is_exact or not run_count)


def requires_model_runs(request: Request) -> bool:
    return request.context.observed is None or not request.method.is_given_data


def count_new_runs(
    study: Study, request: Request, count_exactly: bool = True, budget: int | None = None
) -> tuple[int, bool]:
    """Return the number of missing runs, and whether it is exact rather than an upper bound."""
    if not requires_model_runs(request):
        return 0, True
    run_count, per_run = request.run_count, study.seconds_per_run
    cell_count = run_count * len(study.inputs)
    is_cheap = not request.context.is_dependent and cell_count <= _MAX_CHEAP_CELLS
    is_worthwhile = is_cheap or per_run is None or run_count * per_run > _SLOW_MODEL_SECONDS
    if count_exactly and (is_worthwhile or budget) and run_count <= _MAX_COUNTED_RUNS:
        return study.cost(request.method.key, request.n, **request.options), True
    completed_n = get_completed_size(study, request) if request.method.is_nested else 0
    return round(run_count * max(0, 1 - completed_n / request.n)), False


def _count_edit_probes(study: Study) -> int:
    """Return the runs that tell a model's own writes from an edit, after a background analysis."""
    source = study.create_context().evaluator
    is_checked = source.model and not source.model.is_stateless and source.policy.probe_count != 0
    return FIRST_ROW_COUNT if is_checked else 0
