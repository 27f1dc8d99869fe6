"""The methods of `Study` that analyse its model or data."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import xarray as xr

from ..diagnostics import Trust, run_trust_checks
from ..errors import InputError, ModelError, NoVariationError, validate_integer
from ..evaluation.scheduler import ProgressCallback
from ..methods import get_method
from ..methods.advice import (
    Advice,
    create_no_method_error,
    recommend_after_probing,
    recommend_methods,
)
from ..methods.analysis import analyze_request
from ..methods.context import AnalysisContext
from ..methods.local.effect_dataset import compute_effect_dataset
from ..methods.local.explain import explain_row
from ..methods.request import Request, resolve_request
from ..methods.tied_groups import run_with_tied_groups
from ..methods.uncertainty.dataset import DEFAULT_QUANTILES, compute_uncertainty_dataset
from ..models.budget import BudgetError, RunBudget
from ..models.output_transform import OutputSelector
from ..report.summary import summarize_study
from ..results.summary import Summary
from .state import UNSET, StudyState

if TYPE_CHECKING:
    pass


class Analyses(StudyState):
    """Runs methods, and summarizes and checks their results."""

    def run(
        self,
        method: str,
        n: int | None = None,
        *,
        output: OutputSelector = UNSET,
        partial: bool = False,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> xr.Dataset:
        """Run one method, evaluating only the rows that the study lacks, and the probe rows.

        Parameters
        ----------
        method : str
            A method's key, such as ``"sobol"`` or ``"morris"``.
        n : int, optional
            Base samples, trajectories or rows, as the method counts them.
        output : label, list or callable, optional
            The quantity of interest for this call, in place of the study's.
        partial : bool
            Run nothing, and analyse the blocks of the design whose runs are all stored.
        progress : callable, optional
            Called between batches with the finished and the total row count. An exception raised
            from it cancels the run and keeps the finished rows. The default is a progress bar.
        **options
            The method's options, such as ``second_order=True``.

        Returns
        -------
        xarray.Dataset
            The indices, with their 95% intervals and verdicts.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] + 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> study.run("morris", n=32).mu_star.round(2).values
        array([1., 2.])
        """

        def create_context() -> AnalysisContext:
            context = self.create_context(progress)
            return context if output is UNSET else replace(context, output=output)

        def create_request(context: AnalysisContext) -> Request:
            return resolve_request(get_method(method), context, n, options)

        if partial:
            from ..external.run_status import analyze_complete_blocks

            self.check_model()
            result = analyze_complete_blocks(create_request(create_context()))
        else:
            create_request(create_context())  # Validate the arguments before the model is probed.
            result, grouping = self._evaluator.run_analysis(
                lambda: run_with_tied_groups(
                    create_context, lambda context: analyze_request(create_request(context))
                )
            )
            self._update_settings(grouping=grouping)
        is_overridden = output is not UNSET and output is not self.output
        if is_overridden and (callable(output) or callable(self.output)):
            # The labels cannot tell this quantity from the study's, whose directions may differ.
            result.attrs["output_override"] = 1
        self.add_result(result)
        return result

    def cost(self, method: str, n: int | None = None, **options: Any) -> int:
        """Count the model runs that `run` would make now.

        Parameters
        ----------
        method, n, **options
            As for `run`.

        Returns
        -------
        int
            The missing runs and their probes; an upper bound for an unfinished adaptive method.

        Examples
        --------
        >>> Study(lambda x: x[:, 0], {"a": (0, 1), "b": (0, 1)}).cost("sobol", n=1024)
        4160
        """
        self._evaluator.refresh_version()
        return self.resolve_request(method, n, **options).count_missing_runs()

    def advise(self, budget: int | None = None) -> Advice:
        """Recommend methods and sample sizes.

        Parameters
        ----------
        budget : int, optional
            The maximum number of model runs, probes included.

        Returns
        -------
        Advice
            For each method, whether it suits, why, and its cost.

        Examples
        --------
        >>> Study(X={"a": (0, 1), "b": (0, 1)}).advise()["sobol"].suits
        True
        """
        if budget is not None:
            self._evaluator.refresh_version()
        return recommend_methods(self.create_context(), budget)

    def analyze(self, budget: int | None = None) -> xr.DataTree:
        """Run the recommended methods.

        Parameters
        ----------
        budget : int, optional
            The maximum number of model runs, probes included.

        Returns
        -------
        xarray.DataTree
            The study's `results`.

        Examples
        --------
        >>> "sobol" in Study(lambda x: x[:, 0], {"a": (0, 1), "b": (0, 1)}).analyze(budget=5000)
        True
        """
        self._run_advised_methods(budget)
        return self.results

    def _run_advised_methods(self, budget: int | None, is_one_enough: bool = False) -> None:
        def run_methods() -> list[NoVariationError]:
            evaluator, errors = self._evaluator, list[NoVariationError]()
            surrogate = self.create_context().surrogate
            if surrogate and (reason := surrogate.get_spurious_fit_reason(self.output)):
                raise ModelError(reason)
            remaining = evaluator.subtract_probes(budget)
            advice = recommend_after_probing(self.create_context(), evaluator, remaining)
            grouping = None
            while grouping != self.grouping:  # Grouping tied columns drops the earlier results.
                grouping, errors = self.grouping, []
                for method, n in advice.chosen.items():
                    try:
                        self.run(method, n)
                        if is_one_enough:
                            break
                    except NoVariationError as error:  # One design may miss a rare event.
                        errors.append(error)
                    except BudgetError:  # Finding tied columns has used some of the budget.
                        if method == next(iter(advice.chosen)):
                            remaining = int(min(run_budget.remaining, advice.runs - 1))
                            advice = recommend_methods(self.create_context(), max(remaining, 1))
                            grouping = None
                            break
            if len(errors) == len(advice.chosen):
                raise errors[0] if errors else create_no_method_error(advice)
            return errors

        budget = None if budget is None else validate_integer("budget", budget, 1)
        run_budget = RunBudget(budget)
        with nullcontext() if budget is None else run_budget.enforce_limit():
            errors = self._evaluator.run_analysis(run_methods, budget)
        for error in errors:
            warnings.warn(str(error), stacklevel=3)

    def get_summary(self, output: Hashable | None = None, *, method: str | None = None) -> Summary:
        """Summarize the leading result. With none, the first recommended method runs first.

        Parameters
        ----------
        output : label, optional
            One of the result's outputs, or ``"overall"`` for all together. The default is all
            together if they share a unit, and otherwise the first that varies.
        method : str, optional
            The method to summarize in place of the leading one. It runs if it has no result.

        Returns
        -------
        Summary
            The headline, the notes and the ranked table.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] - 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> study.get_summary().table.direction.to_dict()
        {'b': 'falls', 'a': 'rises'}
        """
        self.check_model()
        key = None if method is None else get_method(method).key
        if key is not None and key not in self.latest_results:
            self.run(key)
        self._ensure_results(is_one_enough=True)
        return summarize_study(self.create_view_source(), output, key)

    def explain(
        self,
        row: Any,
        n: int | None = None,
        *,
        sampling: str | None = None,
        output: OutputSelector = UNSET,
        locality: float = 0.05,
        progress: ProgressCallback | None = None,
    ) -> xr.Dataset:
        """Attribute one row's output to its inputs.

        Parameters
        ----------
        row : int, dict, Series or list
            A position in ``X``, or the inputs' values.
        n : int, optional
            Background rows. Each costs two runs for each input.
        sampling : {"independent", "data"}, optional
            By default a model is explained by what it relies on, so an unread input gets 0.
            ``"data"`` credits what each input reveals. Data alone uses the study's sampling.
        output : optional
            In place of the study's.
        locality : float
            The share of rows, the nearest, that the linear fit takes as neighbours.
        progress : callable, optional
            As for `run`.

        Returns
        -------
        xarray.Dataset
            SHAP values, and a local linear fit with its fidelity.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] + 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> study.explain({"a": 1, "b": 1}).shap.round(1).values
        array([0.5, 1. ])
        """
        study = self.fork()
        study.sampling = sampling or (self.sampling if self._is_data_only else "independent")
        study.output = self.output if output is UNSET else output
        return self._evaluator.run_analysis(
            lambda: run_with_tied_groups(
                lambda: study.create_context(progress),
                lambda context: explain_row(context, row, n, locality),
            )[0]
        )

    def compute_effects(
        self,
        name: str,
        kind: Literal["ale", "pdp", "ice", "marginal"] = "ale",
        n: int | None = None,
        *,
        output: OutputSelector = UNSET,
        progress: ProgressCallback | None = None,
    ) -> xr.Dataset:
        """Compute how the output follows one input, evaluating only the rows that the study lacks.

        Parameters
        ----------
        name : str
            The input.
        kind : {"ale", "pdp", "ice", "marginal"}
            Accumulated local effects, centred on 0; partial dependence; its curve for each row; or
            the mean output of the rows, in which related inputs move along.
        n : int, optional
            Base rows. The default is that of the reliance result, or else 1,024.
        output, progress : optional
            As for `run`.

        Returns
        -------
        xarray.Dataset
            ``effect`` and its 95% interval along ``value``, and the coordinate ``direction``.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] - 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> curve = study.compute_effects("b")
        >>> curve.direction.item(), curve.effect[[0, -1]].round(2).values
        ('falls', array([ 1., -1.]))
        """

        def compute_dataset() -> xr.Dataset:
            context = self.create_context(progress)
            context = context if output is UNSET else replace(context, output=output)
            return compute_effect_dataset(context, self.latest_results.values(), name, kind, n)

        return self._evaluator.run_analysis(compute_dataset)

    def estimate_uncertainty(
        self,
        n: int | None = None,
        threshold: float | Sequence[float] | None = None,
        *,
        quantiles: Sequence[float] = DEFAULT_QUANTILES,
        output: OutputSelector = UNSET,
        progress: ProgressCallback | None = None,
    ) -> xr.Dataset:
        """Estimate the distribution of the output that the inputs' distributions imply.

        Parameters
        ----------
        n : int, optional
            The random rows to run the model on. By default it uses the emulator if that leads, or
            else the stored runs, and makes 1,024 runs only if the study has none.
        threshold : float or list of float, optional
            The values whose probability of being exceeded to estimate.
        quantiles : list of float
            The probabilities of the quantiles.
        output, progress : optional
            As for `run`.

        Returns
        -------
        xarray.Dataset
            ``mean``, ``sd``, ``quantiles`` and ``exceedance``, with their 95% intervals.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] + x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> result = study.estimate_uncertainty(n=20_000, threshold=1.8)
        >>> round(result["mean"].item(), 1), round(result.exceedance.item(), 2)
        (1.0, 0.02)
        """

        def compute_dataset() -> xr.Dataset:
            context = self.create_context(progress)
            context = context if output is UNSET else replace(context, output=output)
            results = self.latest_results
            return compute_uncertainty_dataset(context, results, n, threshold, quantiles)

        return self._evaluator.run_analysis(compute_dataset)

    def trust(
        self, budget: int | None = None, *, progress: ProgressCallback | None = None
    ) -> Trust:
        """Check the results. If there are none, the first recommended method runs first.

        Parameters
        ----------
        budget : int, optional
            The maximum number of new runs. The default is six times the results' runs.
        progress : callable, optional
            As for `run`.

        Returns
        -------
        Trust
            The outcome of each check.

        Examples
        --------
        >>> study = Study(lambda x: x[:, 0] + 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> study.trust(budget=5000).model_runs <= 5000
        True
        """

        def run_checks() -> Trust:
            remaining = self._evaluator.subtract_probes(budget)
            return run_trust_checks(self.create_context(progress), self.latest_results, remaining)

        budget = None if budget is None else validate_integer("budget", budget, 0)
        return self._evaluator.run_analysis(run_checks, budget)

    def _ensure_results(self, is_one_enough: bool = False) -> None:
        """Run the recommended methods if there are no results."""
        self.check_model()
        if not self.latest_results:
            if self.model is None and not self._is_data_only:
                raise InputError(
                    "There are no results to report. Ingest the outputs, then call run() with the "
                    "method and n of their design."
                )
            self._run_advised_methods(None, is_one_enough)
