"""What a method declares, and what its estimator receives."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..designs.design import Design
from ..designs.run_list import RunList
from ..results.schema import SensitivityIndices
from ..results.verdicts import MIN_SAMPLES_FOR_SMALL, compute_verdicts
from .context import AnalysisContext

#: From this many samples for each input, Sobol ranks better than Morris, and the methods that
#: slice a sample reach a Kendall's tau of 0.5. docs/comparison.md has the measurements.
MIN_SAMPLES_PER_INPUT = 32


@dataclass(frozen=True, eq=False)
class Runs:
    """An estimator's input: outputs that are finite, not constant and read-only.

    ``y`` has shape ``(blocks, block_size, outputs)``. The indices refer to the design's blocks and
    to the outputs of the quantity of interest.
    """

    y: FloatArray
    block_indices: IndexArray
    output_indices: IndexArray
    output_range: FloatArray

    def select_outputs(self, outputs: slice | IndexArray) -> Runs:
        y = np.ascontiguousarray(self.y[..., outputs])
        return Runs(y, self.block_indices, self.output_indices[outputs], self.output_range[outputs])


@dataclass(frozen=True, eq=False)
class Plan:
    """A design and its estimator.

    An adaptive method's ``refine`` receives the design's outputs, and yields the next plan, or None
    if this one is final. Its estimator also receives failed runs, as NaN.

    With ``failed="drop"``, ``select_blocks`` maps the outputs to the mask of the blocks to analyse,
    shape ``(blocks, outputs)``. The default is the complete blocks; others reach the estimator with
    NaN for their failed runs.
    """

    design: Design
    estimate: Callable[[Runs], SensitivityIndices]
    refine: Callable[[FloatArray], Plan | None] | None = None
    select_blocks: Callable[[FloatArray], BoolArray] | None = None


@dataclass(frozen=True)
class AdviceRule:
    """When the advice chooses a method, and the reasons that it gives."""

    reason: str = ""
    #: Why the method is not chosen, unless a budget excludes the method ``fallback_for``.
    opt_in_reason: str = ""
    fallback_for: str = ""
    get_exclusion_reason: Callable[[AnalysisContext], str] = lambda context: ""
    max_inputs: int = sys.maxsize
    #: A higher limit, which applies once the user has given a budget.
    max_inputs_with_budget: int = 0
    #: Completes "With 100 inputs, over 64, it ...".
    input_limit_reason: str = "needs too many runs: group the inputs, or screen them first"
    samples_per_input: int = 0
    min_n: int = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Method:
    """A method's declaration, which ``run``, the advice, the explorer and the report read."""

    key: str
    title: str
    summary: str
    #: ``create_plan(context, n, **options)``. Its keyword-only parameters are the options.
    create_plan: Callable[..., Plan]
    #: The defaults of the options that ``create_plan`` takes through ``**options``.
    extra_options: Mapping[str, Any] = field(default_factory=dict)
    #: ``count_runs(n, group_count, **options)``: the rows in the design, without building it.
    count_runs: Callable[..., int]
    count_design_groups: Callable[[AnalysisContext], int] = lambda context: len(context.grouping)
    variable_descriptions: Mapping[str, str]
    #: The variable to rank by.
    primary_index: str
    #: What ``n`` counts, and what the design's blocks are if that differs.
    n_unit: str = "base samples"
    block_unit: str = ""
    #: Functions of the group count.
    get_default_n: Callable[[int], int] = lambda group_count: 1024
    get_min_n: Callable[[int], int] = lambda group_count: 2
    #: The default ``n`` of a given-data method without a model, from the row and group counts.
    get_default_row_count: Callable[[int, int], int] = lambda row_count, group_count: row_count
    #: The magnitude below which the primary index is negligible, given all its values.
    get_negligible_threshold: Callable[[FloatArray], FloatArray | float] = lambda values: 0.01
    #: Whether the primary index has a direction, so that inputs rank by its absolute value.
    is_signed: bool = False
    supports_groups: bool = True
    #: Whether it reads any sample of rows, such as the data's own when there is no model.
    is_given_data: bool = False
    #: The variant for dependent inputs, True for this method itself, or False to ignore dependence.
    dependence_support: Method | bool = False
    #: The variant under a constraint, if that for dependent inputs needs infeasible rows.
    constrained_variant: Method | None = None
    #: Why it cannot keep to a constraint though it supports dependence. Completes "It ...".
    constraint_conflict: str = ""
    #: Whether the rows at ``n // 2`` are among those at ``n``, so that doubling wastes no run.
    is_nested: bool = True
    #: Whether it chooses rows beyond its plan's from the outputs of earlier ones.
    is_adaptive: bool = False
    #: For a method that reads any stored runs: the fixed rows from which it chooses new ones, and
    #: ``suggest_rows(context, stored_runs, count)``, which chooses them without calling the model.
    build_candidates: Callable[[AnalysisContext], EncodedRows] | None = None
    suggest_rows: Callable[[AnalysisContext, RunList, int], EncodedRows] | None = None
    #: ``assign_roles(context, arrays, verdicts)`` returns the coordinate ``role``, and optionally
    #: ``related_input``, by name. It also sees variables named "_...", which results omit.
    assign_roles: Callable[..., dict[str, Any]] | None = None
    advice_rule: AdviceRule = AdviceRule()
    references: tuple[str, ...] = ()

    @property
    def sample_key(self) -> str | None:
        """Methods with the same key read the same rows. None stands for the shared sample."""
        return None if self.is_given_data else self.key

    def select_variant(self, context: AnalysisContext) -> Method:
        """Return the variant that suits the context's sampling."""
        if context.space.constraint is not None and self.constrained_variant:
            return self.constrained_variant
        if context.is_dependent and isinstance(self.dependence_support, Method):
            return self.dependence_support
        return self

    def get_constraint_exclusion_reason(self, context: AnalysisContext) -> str:
        """Return why the method cannot run under the study's constraint, or "" if it can."""
        cause = self.constraint_conflict if self.dependence_support else "draws each input alone"
        if context.space.constraint is None or not cause:
            return ""
        return f"{self.title} {cause}, so its rows would break the constraint."

    def compute_verdicts(
        self, arrays: Mapping[str, FloatArray], n: float = np.inf, is_dependent: bool = False
    ) -> tuple[Any, FloatArray]:
        """Return the verdicts and ``negligible_share``, for indices from ``n`` blocks."""
        values = arrays[self.primary_index]
        threshold = self.get_negligible_threshold(values)
        has_enough_samples = n >= min(MIN_SAMPLES_FOR_SMALL, self.get_default_n(len(values)))
        return compute_verdicts(
            arrays, self.primary_index, threshold, has_enough_samples, is_dependent
        )

    @cached_property
    def default_options(self) -> dict[str, Any]:
        parameters = inspect.signature(self.create_plan).parameters.values()
        options = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        return options | dict(self.extra_options)


def sum_runs(run_counts: Iterable[tuple[Method, int]]) -> int:
    """Return the model runs of several methods together, counting the shared sample once."""
    by_sample: dict[str | None, int] = {}
    for method, run_count in run_counts:
        by_sample[method.sample_key] = max(by_sample.get(method.sample_key, 0), run_count)
    return sum(by_sample.values())
