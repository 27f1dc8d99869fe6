"""The settings and results that the trust checks examine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from .._types import FloatArray
from ..errors import InputError
from ..io.options import read_options
from ..methods.advice import recommend_methods
from ..methods.analysis import analyze_request
from ..methods.context import AnalysisContext
from ..methods.registry import METHODS
from ..methods.request import Request, resolve_request
from .trust import CheckSkipped


class TrustContext:
    """``results`` holds the results that rank the current groups, with the primary one first."""

    def __init__(self, context: AnalysisContext, results: Mapping[str, xr.Dataset]) -> None:
        keys = [key for key in METHODS if key in results]
        if context.is_dependent:
            keys.sort(key=lambda key: not METHODS[key].dependence_support)
        self.context = context
        self.results = {
            key: results[key]
            for key in keys
            if results[key]["input"].values.tolist() == list(context.grouping.names)
            and compute_importance(results[key]).any()
        }

    def run_advised_method(self, budget: int | None) -> TrustContext:
        """Return a context with the result of the first advised method that fits ``budget``."""
        chosen = [] if budget == 0 else list(recommend_methods(self.context, budget).chosen.items())
        results = {key: analyze_request(self.create_request(key, n)) for key, n in chosen[:1]}
        return TrustContext(self.context, results)

    @property
    def run_count(self) -> int:
        """The number of rows in the designs of all the results."""
        sizes = {key: result.attrs["n"] for key, result in self.results.items()}
        return sum(self.create_request(key, n).run_count for key, n in sizes.items())

    @property
    def primary_result(self) -> xr.Dataset:
        if not self.results:
            raise CheckSkipped("There is no ranking of the inputs to check. Run a method first.")
        if len(self.context.grouping) < 2:
            raise CheckSkipped("With a single input there is no ranking to check.")
        return next(iter(self.results.values()))

    def require_model(self) -> None:
        if self.context.evaluator.model is None:
            raise CheckSkipped("This needs new runs, and the study has no model.")
        if reason := self.context.get_surrogate_exclusion_reason():
            raise CheckSkipped(f"This needs a surrogate. {reason.partition('. ')[0]}.")

    def create_request(self, key: str, n: int | None, seed: int | None = None) -> Request:
        """Create a request with the options of the method's existing result, if any."""
        options = read_options(self.results[key]) if key in self.results else {}
        seed = self.context.seed if seed is None else seed
        context = replace(self.context, seed=seed, _used_keys=[])
        return resolve_request(METHODS[key], context, n, options)

    def select_sample_size(self, key: str, sizes: Iterable[int], budget: int, repeats: int) -> int:
        """Return the first of ``sizes`` at which ``repeats`` runs of the method fit ``budget``."""
        error = CheckSkipped("The data has too few rows.")
        for n in sizes:
            try:
                request = self.create_request(key, n)
            except InputError:
                continue
            reads_data = request.method.is_given_data and self.context.observed is not None
            cost = 0 if reads_data else repeats * request.run_count
            if cost <= max(budget, 0):
                return request.n
            error = create_budget_error(cost, budget)
        raise error


def create_budget_error(cost: int, budget: int) -> CheckSkipped:
    if budget <= 0:  # As in a report, which has no budget to raise.
        return CheckSkipped(
            f"This needs {cost:,} model runs. With a sufficient budget, study.trust() or the "
            "explorer's Trust view can make them."
        )
    return CheckSkipped(
        f"This needs {cost:,} model runs, and its share of the budget is {budget:,}. "
        "Raise budget= to include it."
    )


def compute_importance(result: xr.Dataset) -> FloatArray:
    """Return each input's primary index relative to the largest, averaged over the outputs."""
    values = result[result.attrs["headline"]].values.reshape(result.sizes["input"], -1)
    values = np.nan_to_num(values)
    values = np.abs(values) if METHODS[result.attrs["method"]].is_signed else values.clip(0)
    importance = (values / np.where(values.any(axis=0), values.max(axis=0), 1)).mean(axis=1)
    return importance / (importance.max() or 1)
