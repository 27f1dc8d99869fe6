"""A validated request for one method: its size, its options, and the designs that it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError, create_unknown_name_error, validate_integer
from ..evaluation.observed import ObservedRows
from ..inputs.grouping import Grouping
from ..inputs.sampler import Sampler
from ..results.notes import Note
from .context import AnalysisContext
from .limits import check_design_size
from .method import Method, Plan
from .noise import create_repeat_design
from .previous_draws import are_previous_draws_valid
from .tied_groups import create_tied_group_notes

#: Given-data methods make the rows that they read dense, so they read part of a sparse table.
_MAX_DENSIFIED_CELLS, _MIN_SPARSE_ROWS = 1 << 25, 1000
#: An emulator's cost grows with the cube of its runs.
_MAX_REUSED_RUNS = 1000


@dataclass(frozen=True, eq=False)
class Request:
    """``context`` suits the method: ``notes`` say if it ignores groups or dependence."""

    method: Method
    context: AnalysisContext
    n: int
    options: dict[str, Any]
    notes: tuple[Note, ...]

    @property
    def run_count(self) -> int:
        """The rows in the design, or an adaptive method's maximum."""
        group_count = self.method.count_design_groups(self.context)
        return self.method.count_runs(self.n, group_count, **self.options)

    def create_plan(self) -> Plan:
        """Create the first plan, unless its design is too large."""
        check_design_size(self.method, self.context, self.n, self.options)
        return self.method.create_plan(self.context, self.n, **self.options)

    def find_next_plan(self, max_refinements: int | None = None) -> tuple[Plan, int]:
        """Refine the plan as far as the stored runs allow. Return it and the refinements made."""
        plan, refinement_count = self.create_plan(), 0
        stored = self.context.restrict_to_stored_runs()
        while (
            plan.refine is not None
            and refinement_count != max_refinements
            and not stored.count_missing_runs(plan.design)
            and (refined := plan.refine(stored.evaluate(plan.design)[0])) is not None
        ):
            plan, refinement_count = refined, refinement_count + 1
        return plan, refinement_count

    def count_missing_runs(self) -> int:
        """Return the model runs that the analysis would make, probes included."""
        context = self.context
        plan, _ = replace(self, context=replace(context, drop_failed=True)).find_next_plan()
        design = plan.design
        if isinstance(design, ObservedRows):
            return 0
        run_count = context.count_missing_runs(design)
        repeats = create_repeat_design(context, design)
        if run_count and self.method.is_adaptive:
            run_count += max(self.run_count - len(np.unique(context.compute_keys(design))), 0)
            if repeats is not None and "budget" not in self.options:
                run_count += self.run_count * repeats.block_count // design.block_count
            if self.options.get("budget") is None:  # An explicit budget includes the probes.
                run_count += context.evaluator.count_probes(self.run_count)
            return run_count
        if repeats is not None and context.evaluator.can_evaluate:
            run_count += context.count_missing_runs(repeats)
        return run_count + context.evaluator.count_probes(run_count)


def resolve_request(
    method: Method, context: AnalysisContext, n: int | None, options: Mapping[str, Any]
) -> Request:
    """Validate ``n`` and ``options``, and adapt ``context`` to what the method supports.

    If version 1 of the sampler draws other rows, and more of those are stored, it is used, unless
    its rows misrepresent the data and the model can run others.
    """
    source = context.evaluator
    if source.has_previous_designs and (sampler := context.sampler.previous) is not None:
        create_request = partial(_create_request, method, n=n, options=options)
        previous = replace(context, sampler=sampler)
        share = _measure_stored_share(create_request, previous)
        # An outside simulator finishes its design, but a model completes only current designs.
        is_usable = source.has_ingested_runs or not source.can_evaluate
        is_usable = is_usable or (share == 1 and are_previous_draws_valid(sampler, context.sampler))
        if is_usable and share > _measure_stored_share(create_request, context):
            request = create_request(previous)
            return replace(request, notes=(*request.notes, Note("previous_sampler")))
    return _create_request(method, context, n, options)


def _measure_stored_share(
    create_request: Callable[[AnalysisContext], Request], context: AnalysisContext
) -> float:
    try:
        design = create_request(context).create_plan().design
    except InputError:  # The options or the size may suit only the other sampler.
        return 0
    return float(context.evaluator.is_stored(context.compute_keys(design)).mean())


def _create_request(
    method: Method, context: AnalysisContext, n: int | None, options: Mapping[str, Any]
) -> Request:
    notes = [Note("target_unused")] * context.has_unused_target
    if reason := method.get_constraint_exclusion_reason(context):
        raise InputError(f"{reason} advise() lists the methods that keep to it.")
    method = method.select_variant(context)
    if context.is_dependent and not method.dependence_support:
        notes.append(Note("dependence_ignored", {"method": method.title}))
        context = replace(context, sampler=Sampler(context.space, notes[-1].text))
    if context.grouping.has_groups and not method.supports_groups:
        context = replace(context, grouping=Grouping.from_groups(context.space))
        notes.append(Note("groups_ignored", {"method": method.title}))
    notes += create_tied_group_notes(context.grouping)
    group_count = len(context.grouping)
    min_n, observed = method.get_min_n(group_count), context.observed
    row_count = len(observed) if observed is not None and method.is_given_data else None
    if row_count is not None and row_count < min_n:
        raise InputError(f"{method.title} needs at least {min_n:,} rows, but X has {row_count:,}.")
    n = get_default_sample_size(method, context, group_count) if n is None else n
    description = f"n, the {method.n_unit} of {method.key} on {group_count:,} inputs,"
    n = validate_integer(description, n, min_n)
    if row_count is not None and n > row_count:
        n = row_count
        notes.append(Note("all_rows_used", {"row_count": row_count}))
    defaults = method.default_options
    for name in options:
        if name not in defaults:
            raise create_unknown_name_error(f"option of {method.key}:", name, defaults)
    return Request(method, context, n, defaults | dict(options), tuple(notes))


def get_default_sample_size(method: Method, context: AnalysisContext, group_count: int) -> int:
    if method.suggest_rows is not None:  # It reads the runs that exist.
        count = len(context.get_stored_runs() if context.observed is None else context.observed)
        default = method.get_default_n(group_count)
        is_complete = context.observed is not None or not context.evaluator.can_evaluate
        if is_complete and count >= method.get_min_n(group_count):
            default = 0
        return max(default, min(count, _MAX_REUSED_RUNS))
    if context.observed is None or not method.is_given_data:
        return method.get_default_n(group_count)
    row_count = method.get_default_row_count(len(context.observed), group_count)
    if sparse.issparse(context.space.data):
        return min(row_count, max(_MIN_SPARSE_ROWS, _MAX_DENSIFIED_CELLS // len(context.space)))
    return row_count
