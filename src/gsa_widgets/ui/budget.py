"""Chooses a configuration's methods and sizes to fit what is left of its budget."""

from dataclasses import replace

from ..methods.advice import recommend_methods
from ..models.budget import RunBudget
from ..study import Study
from .config import ExplorerConfig
from .cost import estimate_cost

#: Each attempt lowers the advice's budget by at least this share.
_MIN_REDUCTION = 0.02


def fit_to_budget(study: Study, config: ExplorerConfig, used: int) -> ExplorerConfig:
    """Follow the largest advice whose missing runs are affordable after ``used`` runs.

    Return ``config`` itself if the user chose its sizes, or if nothing better is affordable.
    """
    if config.budget is None or not config.uses_advised_sizes:
        return config
    study, remaining = config.fork_study(study), RunBudget(config.budget, used).remaining
    if study.create_context().surrogate is not None:  # Its runs are free.
        return config
    methods = None if config.uses_advised_methods else config.methods
    # Stored runs cost nothing again, so the advice may exceed what remains.
    budget = max(config.budget, used)
    while budget > 0 and (
        sizes := recommend_methods(study.create_context(), budget, methods).chosen
    ):
        fitted = config.with_changes(study, n=sizes, methods=methods or list(sizes))
        if (deficit := estimate_cost(study, fitted, {}).run_count - remaining) <= 0:
            is_finished = not estimate_cost(study, config, {}).run_count
            if is_finished and _count_primary_runs(study, fitted) < _count_primary_runs(
                study, config
            ):
                return config
            return replace(fitted, uses_advised_methods=methods is None, uses_advised_sizes=True)
        budget -= int(max(deficit, budget * _MIN_REDUCTION, 1))
    return config


def _count_primary_runs(study: Study, config: ExplorerConfig) -> int:
    return config.build_requests(study)[config.methods[0]].run_count
