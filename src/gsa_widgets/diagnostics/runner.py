"""Run the trust checks within a budget of model runs."""

from collections.abc import Mapping

import xarray as xr

from ..errors import InputError
from ..methods.context import AnalysisContext
from .context import TrustContext
from .descriptive import check_descriptiveness
from .exact_shap import check_shap_accuracy
from .fidelity import check_surrogate_fidelity
from .rankings import check_agreement, check_stability
from .realism import check_realism
from .trust import Check, CheckResult, CheckSkipped, Trust

#: The default budget, as a multiple of the rows in the results' designs.
BUDGET_FACTOR = 6
_SURROGATE_BUDGET = 600_000
#: Each check's key, title, measure, function, and share of the budget in twelfths.
_CHECKS = (
    ("realism", "Realistic rows", "AUC", check_realism, 0),
    ("surrogate", "Surrogate's fidelity", "R²", check_surrogate_fidelity, 0),
    ("stability", "Stability over seeds", "share of pairs in order", check_stability, 6),
    ("agreement", "Agreement between methods", "share of pairs in order", check_agreement, 1),
    ("descriptive", "Descriptive accuracy", "ratio to random inputs", check_descriptiveness, 1),
    ("shap", "SHAP against exact values", "relative error", check_shap_accuracy, 4),
)


def run_trust_checks(
    context: AnalysisContext, results: Mapping[str, xr.Dataset], budget: int | None = None
) -> Trust:
    """Implement `Study.trust`. Budget shares are fixed, so a second call reuses every run."""
    evaluator, checks = context.evaluator, []

    def count_runs() -> int:
        return 0 if context.surrogate else evaluator.evaluation_count

    with evaluator.open_session():
        initial_count, spent = count_runs(), 0
        study = TrustContext(context, results)
        if not study.results and evaluator.model is not None:
            study = study.run_advised_method(budget and budget // (BUDGET_FACTOR + 1))
            spent = study.run_count
        probe_count = evaluator.count_probes(budget or BUDGET_FACTOR * study.run_count)
        if budget is None:
            budget = spent + BUDGET_FACTOR * study.run_count
            budget = max(budget, _SURROGATE_BUDGET) if context.surrogate else budget
            budget += probe_count
        available = budget - spent - probe_count
        if evaluator.is_stochastic:  # Methods repeat some of its runs, and at worst all of them.
            available = available // 2 - spent
        for key, title, measure, run_check, twelfths in _CHECKS:
            start_count = count_runs()
            try:
                result = run_check(study, available * twelfths // 12)
            except (CheckSkipped, InputError) as reason:
                result = CheckResult("skipped", str(reason))
            cost = count_runs() - start_count
            check = Check(**vars(result), key=key, title=title, measure=measure, model_runs=cost)
            checks.append(check)
        return Trust(tuple(checks), count_runs() - initial_count, budget)
