"""Queries that only a live explorer answers, because they start new analyses of its study."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..diagnostics.runner import BUDGET_FACTOR
from ..errors import MissingRunsError
from ..evaluation.scheduler import ProgressCallback
from ..methods.convergence import reconstruct_request
from ..methods.local.shap import select_explained_rows
from ..models.budget import get_active_budget
from ..report.queries import VIEW_QUERIES, build_cost_response, query_cached_trust
from ..report.view_source import ViewSource
from ..study import Study

_EXPLAIN_RUN_BUDGET = 8192
_COMPARISON_SAMPLE_SIZE = 512


def query_method_advice(study: Study, source: ViewSource) -> list[dict[str, Any]]:
    advice = study.advise(get_active_budget().limit)
    return [{"method": a.method, "isSuitable": a.suits, "reason": a.reason} for a in advice]


def query_alternate_sampling(
    study: Study, source: ViewSource, method: str, confirmation_id: int = 0
) -> dict[str, Any]:
    """Run ``method`` with the study's sampling, and with the other of independent and dependent."""
    other = study.fork()
    other.sampling = "independent" if source.context.is_dependent else "data"
    n = source.results[method].attrs["n"] if method in source.results else _COMPARISON_SAMPLE_SIZE
    # Use default options, because some, such as second_order, need independent sampling.
    if not confirmation_id and (run_count := study.cost(method, n) + other.cost(method, n)):
        return _request_confirmation(source, run_count)
    current, data = (
        fork.run(method, n, progress=source.context.progress) for fork in (study, other)
    )
    return {"current": current, "data": data}


def query_explanation(
    study: Study, source: ViewSource, row: int, sampling: str, confirmation_id: int = 0
) -> dict[str, Any]:
    """Refine the explanation of one row of the SHAP result."""
    shap_n, group_count = source.get_result("shap").attrs["n"], len(study.grouping)
    n = int(np.clip(_EXPLAIN_RUN_BUDGET // (2 * group_count), 4, 512))
    if not confirmation_id:
        # Two permutations per background row, and the neighbors that fit and validate LIME.
        return _request_confirmation(source, 2 * n * (group_count + 1) + 4 * n)
    rows, row_indices = select_explained_rows(source.context, shap_n)
    values = study.inputs.to_frame(rows[row_indices == row]).astype(object).iloc[0]
    explanation = study.explain(values, n, sampling=sampling, progress=source.context.progress)
    return {"row": row, "sampling": sampling, "data": explanation}


def query_trust(study: Study, source: ViewSource, confirmation_id: int = 0) -> dict[str, Any]:
    if source.get_cached_value("trust") is None and source.context.evaluator.can_evaluate:
        requests = (reconstruct_request(source.context, r) for r in source.results.values())
        run_count = sum(request.run_count for request in requests)
        remaining = get_active_budget().remaining
        budget = int(remaining) if remaining <= BUDGET_FACTOR * run_count else None
        if remaining < run_count:  # No check that runs the model would fit.
            return query_cached_trust(source)
        if not confirmation_id:
            return build_cost_response(source, budget or BUDGET_FACTOR * run_count)
        source.cache_value("trust", study.trust(budget, progress=source.context.progress))
    return query_cached_trust(source)


#: As `VIEW_QUERIES`, but a handler first takes its own fork of the study.
_STUDY_QUERIES: dict[str, Callable[..., Any]] = {
    "method_advice": query_method_advice,
    "alternate_sampling": query_alternate_sampling,
    "explain": query_explanation,
    "trust": query_trust,
}
QUERY_NAMES = (*VIEW_QUERIES, *_STUDY_QUERIES)


def run_query(
    fork: Study, name: str, args: dict[str, Any], progress: ProgressCallback | None = None
) -> Any:
    # A reply is a custom message, which a notebook does not save.
    source = replace(fork.create_view_source(progress), include_rows=True)
    if name in _STUDY_QUERIES:
        return _STUDY_QUERIES[name](fork, source, **args)
    return VIEW_QUERIES[name](source, **args)


def _request_confirmation(source: ViewSource, run_count: int) -> dict[str, Any]:
    if not source.context.evaluator.can_evaluate:
        raise MissingRunsError("This needs new runs, and the study has no model.")
    return build_cost_response(source, run_count)
